//! No text may make `govern` panic or hang, and nothing hidden may reach a statement.
//!
//! `cargo fuzz run --sanitizer none govern`, in `gateway/sql`.

#![no_main]

#[path = "../../tests/fixture/mod.rs"]
mod fixture;

libfuzzer_sys::fuzz_target!(|sql: &str| {
    fixture::check(sql);
});
