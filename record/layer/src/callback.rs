//! What must not happen inside a driver's callback: waiting, and releasing an event, since the driver may call back
//! with a lock held that a release takes.

use crate::driver::Driver;
use crate::recorder::Recorder;
use clrewind_format::api::Func;
use std::sync::Mutex;

thread_local! {
    static IN_CALLBACK: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// The events that a callback was the last to need.
#[derive(Default)]
pub struct Spent(Mutex<Vec<(Driver, u64)>>);

pub fn is_in_callback() -> bool {
    IN_CALLBACK.get()
}

pub fn as_callback(work: impl FnOnce()) {
    let was_inside = IN_CALLBACK.replace(true);
    work();
    IN_CALLBACK.set(was_inside);
}

/// Releases `event`, or leaves that to a later call of the program's.
pub fn release(driver: Driver, event: u64) {
    match Recorder::get().filter(|_| is_in_callback()) {
        Some(recorder) => _ = recorder.spent.0.0.lock().map(|mut own| own.push((driver, event))),
        None => _ = driver.call(Func::clReleaseEvent, &[event]),
    }
}

/// Releases the events that callbacks have left.
pub fn release_spent(recorder: &Recorder) {
    if !is_in_callback() {
        let spent = recorder.spent.0.0.lock().map(|mut own| own.split_off(0));
        spent.into_iter().flatten().for_each(|(driver, event)| release(driver, event));
    }
}
