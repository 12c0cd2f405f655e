//! Fuzzes the trace reader.
#![no_main]
#![allow(dead_code)]

#[path = "../tests/e2e/hostile.rs"]
mod hostile;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    hostile::trace(input);
});
