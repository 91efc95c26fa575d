//! The control plane's programs, installed into a user cache on first use.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

const KUBERNETES: &str = "1.34.3";
const PROGRAMS: [&str; 5] = ["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"];

/// The folder that holds etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl.
///
/// `JOINER_TEST_BIN` names one that is already there. Otherwise they are installed under `JOINER_TEST_CACHE`, or the
/// user's cache folder.
pub(crate) async fn tools() -> Result<PathBuf> {
    if let Some(bin) = path_variable("JOINER_TEST_BIN") {
        return check_programs(&bin).map(|()| bin).context("JOINER_TEST_BIN is of no use");
    }
    let cache = path_variable("JOINER_TEST_CACHE")
        .or_else(|| Some(path_variable("XDG_CACHE_HOME")?.join("joiner")))
        .or_else(|| Some(env::home_dir()?.join(".cache/joiner")))
        .context("there is no home folder; set JOINER_TEST_CACHE to a folder for the control plane's programs")?;
    tokio::task::spawn_blocking(move || install_once(&cache, download)).await?
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

fn check_programs(bin: &Path) -> Result<()> {
    for program in PROGRAMS {
        ensure!(bin.join(program).is_file(), "{} has no {program}", bin.display());
    }
    Ok(())
}

/// Calls `fetch(scratch, prefix)` unless the programs are there, and moves `prefix` into place only when it is whole.
fn install_once(cache: &Path, fetch: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
    let prefix = cache.join(format!("kubernetes-{KUBERNETES}"));
    let bin = prefix.join("bin");
    if check_programs(&bin).is_ok() {
        return Ok(bin);
    }
    let lock = fs::create_dir_all(cache)
        .and_then(|()| File::create(cache.join("install.lock")))
        .with_context(|| format!("cannot write to {}; set JOINER_TEST_CACHE to another folder", cache.display()))?;
    lock.lock()?;
    if check_programs(&bin).is_ok() {
        return Ok(bin);
    }

    // The installer of a killed test may still be writing, so each attempt has its own folder.
    let attempts = cache.join("partial");
    let _ = fs::remove_dir_all(&attempts);
    fs::create_dir_all(&attempts)?;
    let scratch = tempfile::tempdir_in(&attempts)?;
    let staged = scratch.path().join("prefix");
    fetch(scratch.path(), &staged)?;
    check_programs(&staged.join("bin"))?;
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    fs::rename(&staged, &prefix)?;
    Ok(bin)
}

fn download(scratch: &Path, prefix: &Path) -> Result<()> {
    const OTHERWISE: &str = "or set JOINER_TEST_BIN to a folder with etcd, kubectl and the Kubernetes server programs";
    // Not eprintln!, which the test runner would hide.
    writeln!(io::stderr(), "Installing Kubernetes {KUBERNETES} and etcd from conda-forge (once)")?;
    let script = scratch.join("install_tools.py");
    fs::write(&script, include_str!("install_tools.py"))?;
    let output = Command::new("python3")
        .args([&script, scratch, prefix])
        .args([format!("kubernetes-server=={KUBERNETES}"), format!("kubernetes-client=={KUBERNETES}")])
        .arg("etcd>=3.4,<4")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run python3; install Python 3.10 or later, {OTHERWISE}"))?;
    ensure!(
        output.status.success(),
        "cannot install the control plane:\n{}\nFix that, {OTHERWISE}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn write_programs(prefix: &Path, programs: &[&str]) -> Result<()> {
        fs::create_dir_all(prefix.join("bin"))?;
        programs.iter().try_for_each(|program| Ok(fs::write(prefix.join("bin").join(program), "")?))
    }

    #[test]
    fn parallel_callers_install_once() {
        let cache = tempfile::tempdir().unwrap();
        let fetches = AtomicUsize::new(0);
        let fetch = |_: &Path, prefix: &Path| {
            fetches.fetch_add(1, Ordering::Relaxed);
            write_programs(prefix, &PROGRAMS)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| check_programs(&install_once(cache.path(), fetch).unwrap()).unwrap());
            }
        });
        assert_eq!(fetches.into_inner(), 1);
    }

    #[test]
    fn a_partial_or_damaged_install_is_done_again() {
        let cache = tempfile::tempdir().unwrap();
        let install = |programs| install_once(cache.path(), |_, prefix| write_programs(prefix, programs));
        assert!(install(&PROGRAMS[..2]).unwrap_err().to_string().contains("has no kube-scheduler"));
        let etcd = install(&PROGRAMS).unwrap().join("etcd");
        fs::remove_file(&etcd).unwrap();
        install(&PROGRAMS).unwrap();
        assert!(etcd.exists());
    }
}
