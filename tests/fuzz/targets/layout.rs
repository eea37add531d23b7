#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| hermes_bridge_fuzz::layout(input));
