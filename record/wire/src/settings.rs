//! What the user asked of a recording.

use clrewind_format::words::Bytes;
use clrewind_format::{enums, structs};

enums! {
    /// How much device memory is kept besides what the host wrote.
    #[derive(Copy, Default, Eq)]
    pub enum Snapshots {
        /// All of a short run, and less and less of a long one.
        #[default]
        0 => Auto,
        /// Every dispatch's inputs and outputs, and every read.
        1 => All,
        /// No snapshots, and only the hashes of reads.
        2 => None,
    }
}

structs! {
    /// What the user asked of the layer.
    #[derive(Default)]
    pub struct Settings {
        /// How much device memory is kept.
        pub snapshots: Snapshots,
        /// Whether each dispatch is on the disk before it starts.
        pub sync: bool,
        /// Whether pointers inside system SVM are followed.
        pub follows_pointers: bool,
        /// The first dispatch that is recorded.
        pub first: u64,
        /// The last dispatch that is recorded.
        pub last: Option<u64>,
        /// The kernels whose dispatches are recorded; empty for all.
        pub kernels: Vec<String>,
        /// The most bytes that the trace may have. Older work is dropped.
        pub keep_last: Option<u64>,
        /// The path of the folder that ties binaries to their source from one recording to the next.
        pub origins: Bytes,
    }
}

impl Settings {
    /// Whether some dispatches are left out.
    pub fn is_selective(&self) -> bool {
        self.first > 0 || self.last.is_some() || !self.kernels.is_empty()
    }
}
