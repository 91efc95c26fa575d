//! Finds what a kustomization refers to, and has kustomize render it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::Diagnostic;
use crate::files::{self, canonical};
use crate::read::read_yaml_values;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const PROGRAMS: [(&str, &str); 2] = [("kustomize", "build"), ("kubectl", "kustomize")];

/// The fields that name files or folders, themselves or in their entries' fields.
const REFERRING: [&str; 15] = [
    "resources",
    "bases",
    "components",
    "crds",
    "configurations",
    "generators",
    "transformers",
    "validators",
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "replacements",
    "configMapGenerator",
    "secretGenerator",
    "openapi",
];

/// Their entries configure plugins. The built-in ones run, and can name files too.
const CONFIGURING: [&str; 3] = ["generators", "transformers", "validators"];

/// kustomize has no offline mode. For a URL that is not noticed here, HTTP goes to a port on which nothing can listen,
/// and git stays local. The last two keep kubectl's own settings out.
const OFFLINE: [(&str, &str); 7] = [
    ("HTTP_PROXY", "http://127.0.0.1:0"),
    ("HTTPS_PROXY", "http://127.0.0.1:0"),
    ("NO_PROXY", ""),
    ("no_proxy", ""),
    ("GIT_ALLOW_PROTOCOL", "file"),
    ("KUBECONFIG", "/dev/null"),
    ("KUBERC", "off"),
];

pub(crate) struct Kustomization {
    pub(crate) folder: PathBuf,
    /// A component is only ever a part of another kustomization.
    pub(crate) is_component: bool,
    /// The canonical paths of the files and folders that it uses, through its bases too.
    pub(crate) inputs: BTreeSet<PathBuf>,
    remote: Option<String>,
    canonical_folder: PathBuf,
    /// A folder of plugins may name files that are not in `inputs`.
    has_plugin_folder: bool,
}

impl Kustomization {
    /// `None` for any other file.
    pub(crate) fn of(file: &Path) -> Option<Self> {
        let (folder, own) = (file.parent()?, read(file)?);
        let is_component = own["kind"] == "Component";
        let mut found = Self {
            folder: folder.to_owned(),
            is_component,
            inputs: BTreeSet::new(),
            remote: None,
            canonical_folder: canonical(folder),
            has_plugin_folder: false,
        };
        let mut pending = vec![(file.to_owned(), own)];
        while let Some((file, kustomization)) = pending.pop() {
            found.inputs.insert(canonical(&file));
            let entries = CONFIGURING.iter().filter_map(|field| kustomization[field].as_array()).flatten();
            let entries = entries.filter_map(Value::as_str);
            found.has_plugin_folder |= entries.clone().any(|entry| file.with_file_name(entry).is_dir());
            let plugins = Vec::from_iter(entries.flat_map(|it| configurations(&file, it)));
            let fields = REFERRING.iter().map(|field| &kustomization[field]);
            for reference in fields.chain(&plugins).flat_map(references) {
                let path = canonical(&file.with_file_name(reference));
                if is_remote(reference) {
                    found.remote.get_or_insert_with(|| reference.to_owned());
                } else if found.inputs.insert(path.clone()) {
                    let files = FILE_NAMES.iter().map(|name| path.join(name)).filter(|file| file.is_file());
                    pending.extend(files.filter_map(|file| read(&file).map(|base| (file, base))));
                }
            }
        }
        Some(found)
    }

    pub(crate) fn uses(&self, other: &Self) -> bool {
        self.inputs.contains(&other.canonical_folder)
    }

    /// The YAML, or else why there is none. The outer error is that no program can render it.
    pub(crate) fn render(&self, top: &Path) -> Result<Result<String, String>, Diagnostic> {
        if let Some(url) = &self.remote {
            return Ok(Err(format!("it needs {}, and nothing is fetched", without_credentials(url))));
        }
        let refuse = |message: String| Diagnostic::in_file(files::name(&self.folder), message);
        for (program, subcommand) in PROGRAMS {
            let mut command = Command::new(program);
            // An absolute path cannot be taken for a flag or a URL.
            command.arg(subcommand).arg(&self.canonical_folder).envs(OFFLINE).stdin(Stdio::null());
            // Flux lets a kustomization use files outside its folder. Here they must be in the repository.
            if !self.has_plugin_folder && self.inputs.iter().all(|input| input.starts_with(top)) {
                command.arg("--load-restrictor=LoadRestrictionsNone");
            }
            match command.output() {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(refuse(format!("`{program}` cannot be run: {error}"))),
                Ok(output) if output.status.success() => {
                    return Ok(String::from_utf8(output.stdout).map_err(|_| format!("`{program}` printed no UTF-8")));
                }
                Ok(output) => {
                    let said = String::from_utf8_lossy(&output.stderr);
                    // Lines that begin with # are warnings about deprecated fields.
                    let said = Vec::from_iter(said.lines().filter(|line| !line.starts_with('#'))).join(" ");
                    // kubectl may word it as a log line, with the time.
                    let said = said.split_once("\"command failed\" err=").map_or(&*said, |(_, error)| error);
                    return Ok(Err(format!("`{program} {subcommand}` failed: {}", said.trim())));
                }
            }
        }
        let fix = "install one from https://kubectl.docs.kubernetes.io/installation/, or --exclude the folder";
        Err(refuse(format!("is a kustomization, and neither kustomize nor kubectl is on your PATH; {fix}")))
    }
}

/// `None` unless the file is kustomize's: Flux has a kind of the same name. A broken one is left for kustomize to report.
fn read(file: &Path) -> Option<Value> {
    FILE_NAMES.iter().find(|name| file.ends_with(name))?;
    let value = documents(files::text_of(file).unwrap_or_default()).into_iter().next().unwrap_or_default();
    value["apiVersion"].as_str().is_none_or(|it| it.starts_with("kustomize.config.k8s.io/")).then_some(value)
}

/// The built-in plugins that an entry configures, inline or in a file beside `kustomization`.
fn configurations(kustomization: &Path, entry: &str) -> Vec<Value> {
    let file = kustomization.with_file_name(entry);
    let mut all = documents(if file.is_file() { files::text_of(&file).unwrap_or_default() } else { entry.to_owned() });
    all.retain(|it| it["apiVersion"] == "builtin");
    all
}

/// Those before any mistake.
fn documents(text: String) -> Vec<Value> {
    let mut values = Vec::new();
    let _ = read_yaml_values("", text, &mut |document| {
        values.push(document.value);
        Ok(())
    });
    values
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        // Text of several lines is an inline patch or configuration.
        Value::String(text) if text.contains('\n') => Vec::new(),
        Value::String(text) => vec![text],
        Value::Array(entries) => entries.iter().flat_map(references).collect(),
        Value::Object(_) => {
            let files = references(&value["files"]).into_iter().map(|it| it.split_once('=').map_or(it, |it| it.1));
            ["path", "paths", "envs", "env", "replacements"]
                .iter()
                .flat_map(|field| references(&value[field]))
                .chain(files)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn is_remote(reference: &str) -> bool {
    let is_scp = reference.split_once(':').is_some_and(|(host, _)| host.contains('@') && !host.contains('/'));
    is_scp || reference.contains("://") || reference.starts_with("github.com")
}

fn without_credentials(url: &str) -> &str {
    let url = url.split_once('?').map_or(url, |(address, _)| address);
    url.rsplit_once('@').map_or(url, |(_, host)| host)
}
