//! A short seeded run of each target. `cargo test` does not build for coverage, so only the seeds guide it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use joiner::Options;
use joiner_test::scenario::{self, ScenarioFile};

fn seeds(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name)
}

/// Each seed gets `runs` of its own, since libFuzzer cannot choose among seeds without coverage.
fn fuzz(seeds: &Path, binary: &str, read: fn(&str) -> bool, runs: u32) {
    let seeds = Vec::from_iter(fs::read_dir(seeds).expect("a folder of seeds").flatten().map(|entry| entry.path()));
    assert!(!seeds.is_empty());
    for seed in seeds {
        // A seed that is refused reaches too little of the parser.
        assert!(read(&fs::read_to_string(&seed).expect("a seed is text")), "{} is refused", seed.display());
        let mut fuzzer = Command::new(binary);
        fuzzer.args(["-seed=1", "-keep_seed=1", "-timeout=60"]).arg(format!("-runs={runs}"));
        fuzzer.arg(format!("-seed_inputs={}", seed.display())).current_dir(env!("CARGO_TARGET_TMPDIR"));
        let output = fuzzer.output().expect("the target starts");
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && log.contains(&format!("Done {runs} runs")), "{log}");
    }
}

#[test]
fn aws() {
    fuzz(&seeds("aws"), env!("CARGO_BIN_EXE_fuzz-aws"), joiner_fuzz::aws, 500);
}

#[test]
fn manifests() {
    fuzz(&seeds("manifests"), env!("CARGO_BIN_EXE_fuzz-manifests"), joiner_fuzz::manifests, 1500);
}

#[test]
fn objects() {
    fuzz(&seeds("objects"), env!("CARGO_BIN_EXE_fuzz-objects"), joiner_fuzz::objects, 500);
}

/// Its seeds are snapshots of some scenarios from each topic. They stay on disk for `cargo fuzz`.
#[test]
fn plan() -> Result<()> {
    let seeds = Path::new(env!("CARGO_TARGET_TMPDIR")).join("snapshots");
    fs::create_dir_all(&seeds)?;
    let topics = fs::read_dir(scenario::folder())?.flatten().flat_map(|topic| fs::read_dir(topic.path()));
    let mut paths = Vec::from_iter(topics.flatten().flatten().map(|entry| entry.path()));
    paths.sort();
    for (number, path) in paths.iter().step_by(8).enumerate() {
        let (file, input) = (ScenarioFile::read(path)?, tempfile::NamedTempFile::new()?);
        fs::write(&input, &file.manifests)?;
        let options =
            Options::from_flags(file.flags.iter().cloned().chain([format!("-f={}", input.path().display())]))?;
        joiner::record(&options)?.write(&mut fs::File::create(seeds.join(format!("{number}.json")))?)?;
    }
    fuzz(&seeds, env!("CARGO_BIN_EXE_fuzz-plan"), joiner_fuzz::plan, 50);
    Ok(())
}

#[test]
fn scalars() {
    fuzz(&seeds("scalars"), env!("CARGO_BIN_EXE_fuzz-scalars"), joiner_fuzz::scalars, 10_000);
}

#[test]
fn timeline() {
    fuzz(&seeds("timeline"), env!("CARGO_BIN_EXE_fuzz-timeline"), joiner_fuzz::timeline, 300);
}
