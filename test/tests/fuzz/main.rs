//! Feeds damaged input to each parser that we wrote. It may be refused, but must cause no panic and no hang.
//!
//! `JOINER_FUZZ_SEEDS=a..b` runs other seeds. Each is a batch of cases that takes about a tenth of a second.

mod aws;
mod files;
mod mutator;
mod objects;
mod scalars;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use joiner_test::random::seeds;
use mutator::Mutator;

/// Thousands of times what a case takes, so that a busy machine fails none.
const HANG: Duration = Duration::from_secs(60);

/// `batch` makes one seed's inputs. `read` says whether it accepted one: unless some are and some are not, the inputs
/// reach too little of the parser.
fn fuzz(name: &str, mut batch: impl FnMut(&mut Mutator) -> Vec<String>, read: fn(&str) -> bool) {
    let ((ask, inputs), (answer, outcomes)) = (mpsc::channel::<String>(), mpsc::channel());
    std::thread::spawn(move || {
        inputs.iter().try_for_each(|it| answer.send(catch_unwind(AssertUnwindSafe(|| read(&it)))))
    });
    let (mut accepted, mut refused, mut panics) = (0, 0, Vec::new());
    for seed in seeds("JOINER_FUZZ_SEEDS", 0..20) {
        for (case, input) in batch(&mut Mutator::new(seed)).into_iter().enumerate() {
            let keep = || {
                let path = format!("{}/fuzz-{name}-{seed}-{case}", env!("CARGO_TARGET_TMPDIR"));
                std::fs::write(&path, &input).expect("a place for the input");
                format!("seed {seed}, whose input is in {path}")
            };
            ask.send(input.clone()).expect("the reader runs");
            match outcomes.recv_timeout(HANG) {
                Ok(Ok(true)) => accepted += 1,
                Ok(Ok(false)) => refused += 1,
                Ok(Err(_)) | Err(RecvTimeoutError::Disconnected) => panics.push(keep()),
                Err(RecvTimeoutError::Timeout) => panic!("{name}: a hang on {}; before it: {panics:#?}", keep()),
            }
        }
    }
    println!("{name}: {accepted} inputs accepted, {refused} refused");
    assert!(panics.is_empty(), "{name}: panics on {panics:#?}");
    assert!(accepted > 0 && refused > 0, "{name}: {accepted} inputs were accepted, and {refused} refused");
}

#[test]
#[should_panic = "panics on"]
fn a_parser_that_slices_a_character_in_two_is_found_out() {
    fuzz("sliced", |mutator| mutator.texts(&["10m"], 50), |text| text.is_empty() || text[1..].ends_with('m'));
}
