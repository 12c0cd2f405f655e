//! The shared memory between the layer and the recorder.
//!
//! The recorder makes a private folder with one [`Session`] page. Each process that uses OpenCL
//! adds its rings there. What a process has put in its ring outlives it, so a crash loses nothing
//! and the layer needs no signal handler. Both ends come from one build, so nothing is versioned.
#![allow(unsafe_code)]

mod ring;
mod session;
mod settings;

pub use ring::{CAPACITY as RING_BYTES, Consumer, Packet, Producer};
pub use session::{Counter, SESSION_VARIABLE, Session};
pub use settings::{Settings, Snapshots};

use clrewind_format::words::Bytes;
use clrewind_format::{
    Call, Capture, Command, Completion, Note, Object, Returned, StackId, enums, structs,
};

enums! {
    /// What the layer tells the recorder.
    pub enum Message {
        /// A thread enters a call.
        0 => Enter(call: Call),
        /// The thread's innermost call has this effect, unless it fails.
        1 => Command(command: Command),
        /// The thread's innermost call returns. A `stack` other than 0 replaces the call's.
        2 => Return { returned: Returned, stack: StackId },
        /// A new object.
        3 => Object(object: Object),
        /// Device memory.
        4 => Capture(capture: Capture),
        /// A dispatch ended.
        5 => Completion(completion: Completion),
        /// A fact about the run.
        6 => Note(note: Note),
        /// A new host stack, for the recorder to resolve.
        7 => Stack { id: StackId, frames: Vec<Address> },
        /// What follows needs no earlier contents of memory.
        8 => Segment,
        /// The thread waits until the commands of its innermost call are on the disk.
        9 => Sync,
        /// [`Message::Enter`] for `clSetKernelArg`, which most calls are, with nothing on the heap.
        10 => EnterArgument { start: u64, inputs: [u64; 3] },
        /// That call succeeds, and sets an object of a `class` or some bits. It is too short to time.
        11 => ArgumentSet { class: u64, value: u64 },
        /// A driver writes this to standard output.
        12 => Printed(text: Bytes),
    }
}

structs! {
    /// A return address.
    pub struct Address {
        /// The path of the executable or library.
        pub module: Bytes,
        /// The address as that file counts it.
        pub address: u64,
    }
}
