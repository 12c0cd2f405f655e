//! Fuzzes the log decoder.
#![no_main]
#![allow(dead_code)]

#[path = "../tests/e2e/hostile.rs"]
mod hostile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    hostile::log(input);
});
