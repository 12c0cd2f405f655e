//! Host call stacks, interned, with their unwinding cached.
//!
//! Unwinding costs several times the whole budget of a call. So each thread remembers where on
//! its stack the return addresses lay. If they all still lie there, it is the same stack.

use crate::host::{Ptr, address};
use crate::modules::{Module, modules};
use crate::recorder::Recorder;
use clrewind_format::StackId;
use clrewind_wire::{Address, Counter, Message};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ops::Range;

const MAX_FRAMES: usize = 48;

/// How many different stacks are remembered for one depth.
const WAYS: usize = 32;

/// A return address, and where it lies.
type Frame = (u64, u64);

struct Cache {
    process: u32,
    bounds: Range<u64>,
    by_depth: FxHashMap<u64, Vec<(StackId, Vec<Frame>)>>,
}

thread_local! {
    static CACHE: RefCell<Option<Cache>> = const { RefCell::new(None) };
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, &mut Vec<Frame>) -> c_int,
        frames: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
    fn _Unwind_GetCFA(context: *mut c_void) -> u64;
}

fn unwind() -> Vec<Frame> {
    extern "C" fn visit(context: *mut c_void, frames: &mut Vec<Frame>) -> c_int {
        // SAFETY: the unwinder passes a live context.
        let (ip, top) = unsafe { (_Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        frames.extend((ip != 0).then_some((ip, top.wrapping_sub(8))));
        c_int::from(frames.len() >= MAX_FRAMES)
    }
    let mut frames = Vec::with_capacity(MAX_FRAMES);
    // SAFETY: `visit` gets the vector back, which outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}

/// The addresses of this thread's own stack, all of which above the current frame can be read.
fn stack_bounds() -> Range<u64> {
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only if they were filled in.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    low as u64..low as u64 + size as u64
}

fn intern(recorder: &Recorder, frames: &[Frame]) -> StackId {
    let addresses: Vec<u64> = frames.iter().map(|frame| frame.0).collect();
    if let Some(&id) = recorder.state().stacks.get(&addresses) {
        return StackId(id);
    }
    let known = recorder.state().modules.clone();
    let is_known = addresses.iter().all(|ip| known.iter().any(|module| module.span.contains(ip)));
    let modules = if is_known { known } else { modules().into() };
    recorder.state().modules = modules.clone();
    let is_plumbing = |module: &Module| module.is_own() || module.name().starts_with(b"libOpenCL");
    let located = addresses
        .iter()
        .filter_map(|ip| Some((ip, modules.iter().find(|module| module.span.contains(ip))?)));
    let frames = located.filter(|frame| !is_plumbing(frame.1));
    let frames = frames
        .map(|(ip, module)| Address { module: module.path[..].into(), address: ip - module.bias })
        .collect();
    let id = StackId(recorder.session.next(Counter::Stack));
    recorder.send(&Message::Stack { id, frames });
    recorder.state().stacks.insert(addresses, id.0);
    id
}

/// The stack of the caller.
#[inline(never)]
pub fn current(recorder: &Recorder) -> StackId {
    let here = 0u8;
    let depth = address(std::hint::black_box(&here));
    let holds = |frames: &[Frame]| frames.iter().all(|&(ip, at)| Ptr(at).get(0) == Some(ip));
    // The cache is gone while the thread exits.
    let cached = CACHE.try_with(|cache| {
        let mut cache = cache.borrow_mut();
        cache.take_if(|cache| cache.process != recorder.process);
        let cache = cache.get_or_insert_with(|| Cache {
            process: recorder.process,
            bounds: stack_bounds(),
            by_depth: FxHashMap::default(),
        });
        let known = cache.by_depth.entry(depth).or_default();
        if let Some((id, _)) = known.iter().rev().find(|stack| holds(&stack.1)) {
            return *id;
        }
        let mut frames = unwind();
        frames.retain(|frame| frame.1 > depth);
        let id = intern(recorder, &frames);
        // Fibres have stacks of their own, and some processors keep return addresses elsewhere.
        if frames.iter().all(|frame| cache.bounds.contains(&frame.1)) && holds(&frames) {
            known.drain(..known.len().saturating_sub(WAYS - 1));
            known.push((id, frames));
        }
        id
    });
    cached.unwrap_or_else(|_| intern(recorder, &unwind()))
}

/// The library that has called into this one.
pub fn caller() -> Option<Module> {
    let mut modules = modules();
    let at = unwind().iter().find_map(|frame| {
        modules.iter().position(|module| module.span.contains(&frame.0) && !module.is_own())
    })?;
    Some(modules.swap_remove(at))
}
