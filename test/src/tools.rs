//! The programs that tests run, installed into a user cache on first use. Only Python is needed for that.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// Pinned packages, and the programs that they bring.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    /// Names the folder in the cache, so it changes with the pins.
    release: &'static str,
    registry: &'static str,
    packages: &'static [&'static str],
    programs: &'static [&'static str],
}

impl Tool {
    pub const CONTROL_PLANE: Self = Self {
        release: "kubernetes-1.34.3",
        registry: "conda-forge",
        packages: &["kubernetes-server==1.34.3", "kubernetes-client==1.34.3", "etcd>=3.4,<4"],
        programs: &["etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"],
    };
    pub(crate) const HELM: Self = Self {
        release: "helm-4.2.0",
        registry: "conda-forge",
        packages: &["kubernetes-helm==4.2.0"],
        programs: &["helm"],
    };
    pub const MDBOOK: Self =
        Self { release: "mdbook-0.5.2", registry: "conda-forge", packages: &["mdbook==0.5.2"], programs: &["mdbook"] };
    pub(crate) const MOTO: Self = Self {
        release: "moto-5.2.7",
        registry: "PyPI",
        // The `server` extra would bring what every other service needs too.
        packages: &["moto[ssm]==5.2.7", "flask==3.1.3", "flask-cors==6.0.5"],
        programs: &["moto_server"],
    };
    pub(crate) const PROMETHEUS: Self = Self {
        release: "prometheus-2.34.0",
        registry: "conda-forge",
        packages: &["prometheus==2.34.0"],
        programs: &["prometheus"],
    };

    /// The path of the tool's first program.
    pub async fn program(self) -> Result<PathBuf> {
        Ok(self.folder().await?.join(self.programs[0]))
    }

    /// The folder that holds the programs: `JOINER_TEST_BIN` if they are there. Otherwise they are installed under
    /// `JOINER_TEST_CACHE`, or the user's cache folder.
    pub(crate) async fn folder(self) -> Result<PathBuf> {
        if let Some(bin) = path_variable("JOINER_TEST_BIN") {
            Self::CONTROL_PLANE.check(&bin).context("JOINER_TEST_BIN is of no use")?;
            if self.check(&bin).is_ok() {
                return Ok(bin);
            }
        }
        let cache = path_variable("JOINER_TEST_CACHE")
            .or_else(|| Some(path_variable("XDG_CACHE_HOME")?.join("joiner")))
            .or_else(|| Some(env::home_dir()?.join(".cache/joiner")))
            .context("there is no home folder; set JOINER_TEST_CACHE to a folder for the programs that tests run")?;
        tokio::task::spawn_blocking(move || self.install_once(&cache, |scratch, prefix| self.download(scratch, prefix)))
            .await?
    }

    fn check(self, bin: &Path) -> Result<()> {
        for program in self.programs {
            ensure!(bin.join(program).is_file(), "{} has no {program}", bin.display());
        }
        Ok(())
    }

    /// Calls `fetch(scratch, prefix)` unless the programs are there, and moves `prefix` into place only when whole.
    fn install_once(self, cache: &Path, fetch: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
        let prefix = cache.join(self.release);
        let bin = prefix.join("bin");
        if self.check(&bin).is_ok() {
            return Ok(bin);
        }
        let lock = fs::create_dir_all(cache)
            .and_then(|()| File::create(cache.join(format!("{}.lock", self.release))))
            .with_context(|| format!("cannot write to {}; set JOINER_TEST_CACHE to another folder", cache.display()))?;
        lock.lock()?;
        if self.check(&bin).is_ok() {
            return Ok(bin);
        }

        // The installer of a killed test may still be writing, so each attempt has its own folder.
        let attempts = cache.join(format!("{}.partial", self.release));
        let _ = fs::remove_dir_all(&attempts);
        fs::create_dir_all(&attempts)?;
        let scratch = tempfile::tempdir_in(&attempts)?;
        let staged = scratch.path().join("prefix");
        fetch(scratch.path(), &staged)?;
        self.check(&staged.join("bin"))?;
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        fs::rename(&staged, &prefix)?;
        Ok(bin)
    }

    fn download(self, scratch: &Path, prefix: &Path) -> Result<()> {
        let Self { release, registry, packages, programs } = self;
        let otherwise = format!("or set JOINER_TEST_BIN to a folder with {}", programs.join(", "));
        // Not eprintln!, which the test runner would hide.
        writeln!(io::stderr(), "Installing {release} from {registry} (once)")?;
        let script = scratch.join("install_tools.py");
        fs::write(&script, include_str!("install_tools.py"))?;
        let output = Command::new("python3")
            .args([&script, scratch, prefix])
            .arg(registry)
            .args(packages)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run python3; install Python 3.10 or later, {otherwise}"))?;
        let problem = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot install {release}:\n{}\nFix that, {otherwise}", problem.trim());
        Ok(())
    }
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    const TOOL: Tool = Tool::CONTROL_PLANE;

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
            write_programs(prefix, TOOL.programs)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| TOOL.check(&TOOL.install_once(cache.path(), fetch).unwrap()).unwrap());
            }
        });
        assert_eq!(fetches.into_inner(), 1);
    }

    #[test]
    fn a_partial_or_damaged_install_is_done_again() {
        let cache = tempfile::tempdir().unwrap();
        let install = |programs| TOOL.install_once(cache.path(), |_, prefix| write_programs(prefix, programs));
        assert!(install(&TOOL.programs[..2]).unwrap_err().to_string().contains("has no kube-scheduler"));
        let etcd = install(TOOL.programs).unwrap().join("etcd");
        fs::remove_file(&etcd).unwrap();
        install(TOOL.programs).unwrap();
        assert!(etcd.exists());
    }
}
