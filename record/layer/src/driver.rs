//! Calls into whatever lies below the layer.

use crate::host::out;
use clrewind_format::api::{FIRST_EXTENSION, Func};
use clrewind_format::c_text;
use clrewind_format::words::little_endian;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// How many function tables there can be: one for each loader or patched driver, and one for each
/// platform whose extension functions the program asked for.
pub const DRIVERS: usize = 16;

thread_local! {
    static IS_BELOW: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a driver. A call from there is the driver's own, or is one that
/// the layer has seen already.
pub fn is_below() -> bool {
    IS_BELOW.get()
}

/// Calls the program back from inside a driver.
pub fn call_back(function: u64, args: &[u64]) {
    let was_below = IS_BELOW.replace(false);
    invoke(function, args);
    IS_BELOW.set(was_below);
}

const SLOTS: usize = FIRST_EXTENSION as usize + 64;

static TABLES: [[AtomicU64; SLOTS]; DRIVERS] =
    [const { [const { AtomicU64::new(0) }; SLOTS] }; DRIVERS];
static USED: AtomicUsize = AtomicUsize::new(0);

/// One table of OpenCL functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Driver(pub usize);

impl Driver {
    /// A new table that starts with `functions`; none if all are in use.
    pub fn new(functions: impl Iterator<Item = u64>) -> Option<Driver> {
        let index = USED.fetch_add(1, Release);
        TABLES
            .get(index)?
            .iter()
            .zip(functions)
            .for_each(|(slot, function)| slot.store(function, Release));
        Some(Driver(index))
    }

    /// The start of what a `clGet…Info` `function` that is in no table says of `object`.
    pub fn ask_once(function: u64, object: u64, name: u32) -> [u8; 1024] {
        let mut answer = [0; 1024];
        let was_below = IS_BELOW.replace(true);
        invoke(function, &[object, name.into(), answer.len() as u64, out(&mut answer), 0]);
        IS_BELOW.set(was_below);
        answer
    }

    pub fn duplicate(self) -> Option<Driver> {
        Driver::new(TABLES[self.0].iter().map(|slot| slot.load(Acquire)))
    }

    pub fn get(self, func: Func) -> u64 {
        TABLES[self.0][func as usize].load(Acquire)
    }

    pub fn set(self, func: Func, function: u64) {
        TABLES[self.0][func as usize].store(function, Release);
    }

    /// Calls `func`, and returns what it left in the result register.
    #[inline]
    pub fn call(self, func: Func, args: &[u64]) -> u64 {
        match self.get(func) {
            0 => opencl_sys::CL_INVALID_OPERATION as u64,
            function => {
                let was_below = IS_BELOW.replace(true);
                let value = invoke(function, args);
                IS_BELOW.set(was_below);
                value
            }
        }
    }

    /// Calls a function that returns its status, and tells whether it succeeded.
    pub fn succeeds(self, func: Func, args: &[u64]) -> bool {
        self.call(func, args) as i32 == 0
    }

    /// Asks a `clGet…Info` function for at most `buffer.len()` bytes, or for their number.
    fn ask(self, func: Func, subject: &[u64], name: u32, buffer: &mut [u8]) -> Option<usize> {
        let (mut args, mut size) = ([0; 6], 0usize);
        let value = if buffer.is_empty() { 0 } else { out(buffer) };
        args[..subject.len()].copy_from_slice(subject);
        args[subject.len()..][..4].copy_from_slice(&[
            name.into(),
            buffer.len() as u64,
            value,
            out(&mut size),
        ]);
        self.succeeds(func, &args[..subject.len() + 4]).then_some(size)
    }

    pub fn bytes(self, func: Func, subject: &[u64], name: u32) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.ask(func, subject, name, &mut [])?];
        self.ask(func, subject, name, &mut bytes)?;
        Some(bytes)
    }

    pub fn text(self, func: Func, subject: &[u64], name: u32) -> Option<String> {
        self.bytes(func, subject, name).map(|bytes| c_text(&bytes))
    }

    pub fn number(self, func: Func, subject: &[u64], name: u32) -> Option<u64> {
        let mut bytes = [0; 8];
        self.ask(func, subject, name, &mut bytes)?;
        Some(u64::from_le_bytes(bytes))
    }

    /// How an event stands: above 0 until it ends, and below 0 if it failed.
    pub fn status(self, event: u64) -> i32 {
        self.number(Func::clGetEventInfo, &[event], opencl_sys::CL_EVENT_COMMAND_EXECUTION_STATUS)
            .map_or(-1, |status| status as i32)
    }

    pub fn words(self, func: Func, subject: &[u64], name: u32) -> Vec<u64> {
        self.bytes(func, subject, name).unwrap_or_default().chunks(8).map(little_endian).collect()
    }
}

/// Calls a C function of the driver's or the program's that takes exactly these arguments.
#[inline]
fn invoke(function: u64, args: &[u64]) -> u64 {
    macro_rules! by_count {
        ($([$($arg:ident)*])*) => {
            match *args {
                // SAFETY: integers and pointers of any width are passed alike, one to a word.
                $([$($arg),*] => unsafe {
                    std::mem::transmute::<u64, extern "C" fn($($arg: u64),*) -> u64>(function)($($arg),*)
                },)*
                _ => unreachable!("no OpenCL function has more than 16 parameters"),
            }
        };
    }
    by_count! {
        [] [a] [a b] [a b c] [a b c d] [a b c d e] [a b c d e f] [a b c d e f g] [a b c d e f g h]
        [a b c d e f g h i] [a b c d e f g h i j] [a b c d e f g h i j k] [a b c d e f g h i j k l]
        [a b c d e f g h i j k l m] [a b c d e f g h i j k l m n]
        [a b c d e f g h i j k l m n o] [a b c d e f g h i j k l m n o p]
    }
}
