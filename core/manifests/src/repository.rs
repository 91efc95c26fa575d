//! Reads folders as a GitOps repository has them: with kustomizations, charts and other files among the manifests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files::{self, canonical, text_of};
use crate::kustomize::Kustomization;
use crate::read::{read_file, read_text};
use crate::recognize::{self, Content};
use crate::{Diagnostic, Exclusion, Sink};

/// What has become of the files under the folders that were read.
#[derive(Debug, Default)]
pub struct Repository {
    /// The folders of the kustomizations whose output was read.
    pub rendered: Vec<String>,
    pub unrendered: Vec<Unrendered>,
    pub not_manifests: Vec<String>,
    /// They are in a kustomization's folder, but none uses them.
    pub unused: Vec<String>,
    pub excluded: Vec<String>,
    /// The patterns that have matched nothing.
    pub idle_exclusions: Vec<Exclusion>,
    exclusions: Vec<Exclusion>,
    /// Where paths from the top of the repository may start.
    tops: BTreeSet<PathBuf>,
    /// The canonical paths of all that objects came from.
    sources: BTreeSet<PathBuf>,
}

/// Something that stands for objects, which could not be had.
#[derive(Debug)]
pub struct Unrendered {
    /// `chart`, `kustomization` or `template`.
    pub what: &'static str,
    pub path: String,
    pub why: String,
}

impl Repository {
    pub fn excluding(exclusions: &[Exclusion]) -> Self {
        Self { exclusions: exclusions.to_vec(), idle_exclusions: exclusions.to_vec(), ..Self::default() }
    }

    /// Reads a folder in order of name. A file, or `-` for standard input, must be a kustomization or manifests.
    pub fn read(&mut self, path: &Path, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
        if path == Path::new("-") || !path.is_dir() {
            return match Kustomization::of(path).filter(|_| path.is_file()) {
                Some(it) if it.folder.is_dir() => self.read(&it.folder, sink),
                Some(_) => self.read(Path::new("."), sink),
                None => read_file(path, sink),
            };
        }
        let files = self.find_files(path)?;
        let whole = canonical(path);
        let checkout = whole.ancestors().find(|folder| folder.join(".git").exists());
        let top = checkout.unwrap_or(&whole);
        self.tops.insert(top.to_owned());
        self.tops.extend(checkout.is_none().then(|| canonical(Path::new("."))));

        let kustomizations = Vec::from_iter(files.iter().filter_map(|file| Kustomization::of(file)));
        let mut roots = roots(path, &kustomizations);
        let used = BTreeSet::from_iter(roots.iter().flat_map(|root| &root.inputs));
        for file in &files {
            if let Some(at) = roots.iter().position(|root| Some(&*root.folder) == file.parent()) {
                self.render(roots.remove(at), top, sink)?;
            }
            if used.contains(&canonical(file)) {
                continue;
            }
            match kustomizations.iter().any(|it| file.starts_with(&it.folder)) {
                true => self.unused.push(files::name(file)),
                false => self.read_if_manifest(file, sink)?,
            }
        }
        Ok(())
    }

    /// Whether objects came from under this path, which starts at the top of the repository.
    pub fn has_read(&self, path: &str) -> bool {
        let mut folders = self.tops.iter().filter_map(|top| top.join(path.trim_start_matches('/')).canonicalize().ok());
        folders.any(|folder| self.sources.iter().any(|source| source.starts_with(&folder)))
    }

    /// Without the excluded ones and those of charts.
    fn find_files(&mut self, folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
        let before = self.excluded.len();
        let is_chart = |folder: &Path| folder.join("Chart.yaml").is_file();
        let mut charts = Vec::from_iter(is_chart(folder).then(|| folder.to_owned()));
        let mut files = files::walk(folder, |path| {
            if self.exclusions.iter().any(|it| it.matches(path, folder)) {
                self.idle_exclusions.retain(|it| !it.matches(path, folder));
                self.excluded.push(files::name(path));
                return false;
            }
            if (path.ends_with("templates") || path.ends_with("charts")) && path.parent().is_some_and(is_chart) {
                return false;
            }
            charts.extend(is_chart(path).then(|| path.to_owned()));
            true
        })?;
        if files.is_empty() && self.excluded.len() == before {
            return Err(files::no_manifests(folder));
        }
        files.retain(|file| !file.ends_with("Chart.yaml"));
        for chart in charts {
            let why = "render it with `helm template`".to_owned();
            self.unrendered.push(Unrendered { what: "chart", path: files::name(&chart), why });
        }
        Ok(files)
    }

    fn render(&mut self, root: &Kustomization, top: &Path, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
        let path = files::name(&root.folder);
        match root.render(top)? {
            Ok(text) => {
                read_text(&format!("{path} (rendered)"), text, sink)?;
                self.sources.extend(root.inputs.iter().cloned());
                self.rendered.push(path);
            }
            Err(why) => self.unrendered.push(Unrendered { what: "kustomization", path, why }),
        }
        Ok(())
    }

    fn read_if_manifest(&mut self, file: &Path, sink: &mut Sink<'_>) -> Result<(), Diagnostic> {
        let or_exclude = |error: Diagnostic| Diagnostic { message: error.message + ", or --exclude the file", ..error };
        let (path, text) = (files::name(file), text_of(file).map_err(or_exclude)?);
        // A template's first documents may be sound, and none of them must be handed on.
        let (mut outcome, mut lacks_name) = (Ok(()), false);
        if recognize::may_be_template(&text) {
            outcome = read_text(&path, text.clone(), &mut |object| {
                lacks_name |= recognize::has_placeholder_for_name(&object.value);
                Ok(())
            });
        }
        if lacks_name {
            let why = "it has a placeholder for a name".to_owned();
            self.unrendered.push(Unrendered { what: "template", path, why });
            return Ok(());
        }
        let mut has_objects = false;
        if outcome.is_ok() {
            outcome = read_text(&path, text, &mut |object| {
                has_objects = true;
                sink(object)
            });
        }
        let Err(error) = outcome else {
            self.sources.extend(has_objects.then(|| canonical(file)));
            return Ok(());
        };
        if has_objects {
            return Err(error);
        }
        match recognize::content_of(&path, &text_of(file)?) {
            Content::Broken => return Err(or_exclude(error)),
            Content::NoManifest => self.not_manifests.push(path),
            Content::Template => {
                let why = format!("line {} is not valid until it is rendered", error.line.unwrap_or(1));
                self.unrendered.push(Unrendered { what: "template", path, why });
            }
        }
        Ok(())
    }
}

/// Those to render: the folder's own, or else each that is no other's base. Of a circle all are, so that it is reported.
fn roots<'a>(folder: &Path, all: &'a [Kustomization]) -> Vec<&'a Kustomization> {
    if let Some(own) = all.iter().find(|it| it.folder == folder) {
        return vec![own];
    }
    let is_base = |it: &Kustomization| all.iter().any(|other| other.uses(it) && !it.uses(other));
    all.iter().filter(|it| !it.is_component && !is_base(it)).collect()
}
