//! Runs the command in an empty folder.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const ALPHA: &str = include_str!("../fixtures/alpha.yaml");
pub(crate) const BETA: &str = include_str!("../fixtures/beta.yaml");
pub(crate) const SETTINGS: &str = include_str!("../fixtures/settings.yaml");

pub(crate) struct Folder(pub(crate) TempDir);

impl Folder {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        Self(folder)
    }

    /// `in.yaml`, if there is one, is also standard input.
    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_karpenter-convert"));
        if let Ok(input) = fs::File::open(self.0.path().join("in.yaml")) {
            command.stdin(input);
        }
        let output = command.args(arguments).current_dir(&self.0).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: output.status.code().unwrap(), out, err }
    }
}

pub(crate) fn convert(text: &str) -> Run {
    convert_with(text, &[])
}

pub(crate) fn convert_with(text: &str, flags: &[&str]) -> Run {
    Folder::with(&[("in.yaml", text)]).run(&[&["-f", "in.yaml"], flags].concat())
}

pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Run {
    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.status, 0, "{}", self.err);
        &self.out
    }

    #[track_caller]
    pub(crate) fn objects(&self) -> Vec<Value> {
        objects(self.text())
    }

    #[track_caller]
    pub(crate) fn values(&self) -> Value {
        serde_saphyr::from_str(self.text()).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_warns(&self, parts: &[&str]) {
        self.text();
        self.assert_says("warning: ", parts);
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, parts: &[&str]) {
        assert_eq!((self.status, &*self.out), (1, ""), "{}", self.err);
        self.assert_says("error: ", parts);
    }

    #[track_caller]
    fn assert_says(&self, level: &str, parts: &[&str]) {
        let is_it = |line: &str| line.starts_with(level) && parts.iter().all(|part| line.contains(part));
        assert!(self.err.lines().any(is_it), "no {level}{parts:?} in:\n{}", self.err);
    }
}

pub(crate) fn objects(text: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    let mut keep = |object: joiner_manifests::Object| {
        objects.push(object.value);
        Ok(())
    };
    joiner_manifests::read_text("output", text.to_owned(), &mut keep).unwrap();
    objects
}

/// A document whose spec, on line 4, has these fields.
pub(crate) fn manifest(api_version: &str, kind: &str, name: &str, fields: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{fields}}}\n---\n")
}
