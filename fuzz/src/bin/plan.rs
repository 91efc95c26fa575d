#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    joiner_fuzz::plan(text);
});
