//! Numbers that name things in a trace.

/// Defines number types that encode as one word.
#[macro_export]
macro_rules! ids {
    ($($(#[$meta:meta])* $name:ident($int:ty);)*) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $int);

        impl $crate::words::Words for $name {
            #[inline]
            fn encode(&self, out: &mut $crate::words::Encoder) {
                $crate::words::Words::encode(&self.0, out);
            }
            #[inline]
            fn decode(from: &mut $crate::words::Decoder) -> Result<Self, $crate::words::DecodeError> {
                $crate::words::Words::decode(from).map($name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

// Drivers reuse a handle as soon as it is released, so objects get ids of their own. Each kind
// counts from 1, and 0 means none.
ids! {
    /// A platform.
    PlatformId(u64);
    /// A device.
    DeviceId(u64);
    /// A context.
    ContextId(u64);
    /// A command queue.
    QueueId(u64);
    /// A buffer, sub-buffer or image.
    BufferId(u64);
    /// A sampler.
    SamplerId(u64);
    /// A program.
    ProgramId(u64);
    /// One build of a program. A program may be built again with other options.
    BuildId(u64);
    /// A kernel object.
    KernelId(u64);
    /// A command, and the event that stands for it.
    CommandId(u64);
    /// A host call stack.
    StackId(u64);
    /// A dispatch, counted from 0 in the order of enqueueing.
    DispatchId(u64);
    /// An API call, counted from 0 in the order of returning.
    CallIndex(u64);
}
