//! The manual is current.

use std::process::Command;

#[test]
fn the_book_builds_with_current_references_and_no_broken_link() {
    let output = Command::new(env!("CARGO_BIN_EXE_xtask")).args(["manual", "--check"]).output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{out}{err}");
}
