//! What is known of a run as a whole. There are few notes, so every command reads them all.

use crate::*;

enums! {
    /// One fact about the run.
    pub enum Note {
        /// How it started.
        0 => Run(run: Run),
        /// How it ended. A trace without this note is incomplete.
        1 => Exit(exit: Exit),
        /// A platform that the program saw.
        2 => Platform(platform: Platform),
        /// A device that the program saw.
        3 => Device(device: Device),
        /// A build that began.
        4 => Build(build: Build),
        /// A `build` ended with `status`, and the compiler's `log`.
        5 => Built { build: BuildId, status: i32, log: Blob },
        /// A host call stack.
        6 => Stack(stack: Stack),
        /// The program used this function, whose effect the trace does not hold.
        7 => Unrecorded(function: String),
        /// Part of the run is missing, for this reason.
        8 => Loss(reason: String),
        /// The path of a loader that the program used, and how its calls were caught.
        9 => Loader { path: String, method: String },
        /// The program took these `binaries` of a `build`. Only their hashes are kept.
        10 => Exported { build: BuildId, binaries: Vec<Blob> },
        /// Objects that the program never released.
        11 => Leak(leak: Leak),
        /// This command was written before its call returned, and the call then failed.
        12 => Rejected(command: CommandId),
        /// The next piece of what kernels printed.
        13 => Printed(text: Blob),
    }

    /// How the program ended.
    pub enum Exit {
        /// It exited with this status.
        0 => Code(code: i32),
        /// It was killed by the signal with this `number` and `name`.
        1 => Signal { number: i32, name: String },
    }
}

structs! {
    /// The program and the system that it ran on.
    #[derive(Default)]
    pub struct Run {
        /// The release of clrewind that recorded.
        pub recorder: String,
        /// The program and its arguments.
        pub command: Vec<String>,
        /// Seconds from 1970 to the start.
        pub started: u64,
        /// The operating system.
        pub os: String,
        /// The host's processor.
        pub cpu: String,
        /// The variables that affect drivers; never the whole environment.
        pub driver_variables: Vec<EnvVar>,
        /// What recording changed for the program.
        pub changes: Vec<String>,
        /// Which part of the run the trace holds; empty for all of it.
        pub extent: String,
    }

    /// Objects of one kind, made at one place, that were never released.
    pub struct Leak {
        /// Their [`api::Class::name`].
        pub class: String,
        /// How many.
        pub count: u64,
        /// Where they were made.
        pub stack: StackId,
    }

    /// An environment variable.
    #[derive(Eq)]
    pub struct EnvVar {
        /// Its name.
        pub name: String,
        /// Its value.
        pub value: String,
    }

    /// A host call stack, resolved when it was recorded.
    pub struct Stack {
        /// Its id.
        pub id: StackId,
        /// The innermost frame first.
        pub frames: Vec<HostFrame>,
    }

    /// One function on a host stack.
    #[derive(Default)]
    pub struct HostFrame {
        /// The file name of the executable or library.
        pub module: String,
        /// The return address within it.
        pub address: u64,
        /// The function, where symbols tell.
        pub function: Option<String>,
        /// The source file, where debug information tells.
        pub file: Option<String>,
        /// The line in that file.
        pub line: Option<u32>,
    }
}

impl Note {
    /// The data that it refers to.
    pub fn blobs(&self) -> Vec<&Blob> {
        match self {
            Note::Built { log: text, .. } | Note::Printed(text) => vec![text],
            Note::Build(build) => match &build.code {
                Code::Source(source) => source.files.iter().map(|file| &file.text).collect(),
                Code::Binary(binaries) => binaries.iter().collect(),
                Code::Il(il) => vec![il],
                Code::Link(_) | Code::BuiltIn(_) => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}

impl HostFrame {
    /// The few frames of a `stack` that say the most: the innermost in the program's own source, else
    /// in a library's, else the innermost of all.
    pub fn foremost(stack: &[HostFrame]) -> Vec<&HostFrame> {
        let rank = |frame: &HostFrame| match (&frame.file, frame.line) {
            (Some(file), Some(_))
                if !["/usr/include/", "/usr/local/include/", "/CL/"]
                    .iter()
                    .any(|folder| file.contains(folder)) =>
            {
                0
            }
            (_, Some(_)) => 1,
            _ => 2,
        };
        let best = stack.iter().map(rank).min();
        stack.iter().filter(|own| Some(rank(own)) == best).take(3).collect()
    }
}

impl std::fmt::Display for HostFrame {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&self.function, &self.file, self.line) {
            (Some(function), Some(file), Some(line)) => write!(f, "{function} ({file}:{line})"),
            (Some(function), ..) => write!(f, "{function} ({})", self.module),
            _ => write!(f, "{}+{:#x}", self.module, self.address),
        }
    }
}

/// Whether an environment variable is known to affect OpenCL drivers or loaders. Only these are
/// recorded, and only these are set again for a replay.
pub fn affects_drivers(name: &str) -> bool {
    const PREFIXES: [&str; 11] = [
        "OCL_ICD_",
        "POCL_",
        "RUSTICL_",
        "CL_CONFIG_",
        "AMD_OCL_",
        "AMD_COMGR_",
        "CUDA_CACHE_",
        "OCLGRIND_",
        "IGC_",
        "GPU_MAX_",
        "HSA_OVERRIDE_",
    ];
    const NAMES: [&str; 6] = [
        "OPENCL_VENDOR_PATH",
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
        "LP_NUM_THREADS",
        "ZE_AFFINITY_MASK",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || NAMES.contains(&name)
}
