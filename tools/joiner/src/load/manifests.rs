//! Does to each object of a file what an API server would: checks it, gives it defaults, and stores it by name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use joiner_manifests::{Diagnostic, Exclusion, Origin, Repository};
use joiner_state::{Kind, Object, ObjectKey};
use serde_json::Value;

use super::alternatives::Alternatives;
use super::edits::{as_stored, keep_resolved, still_bound};
use super::findings::{Failure, Location};
use super::scalers::{Scaler, is_scaler};
use super::schema::{Problem, Schemas};
use super::unread::Unread;
use super::usage::Usage;
use super::variables::Variables;
use super::{Input, coverage, snapshot, versions};
use crate::gap::{Gap, GapKind};
use crate::providers::Provider;
use crate::terminal;
use crate::words::abridged;

/// Each is a field and a message.
type Errors = Vec<(String, String)>;

/// Adds to `input`, which is a cluster or is empty.
pub(super) fn read_paths(input: Input, paths: &[PathBuf], exclusions: &[Exclusion]) -> Result<Input, Failure> {
    let (mut reader, mut repository) = (Reader { input, ..Reader::default() }, Repository::excluding(exclusions));
    let outcome = paths.iter().try_for_each(|path| {
        reader.alternatives = Alternatives::default();
        repository.read(path, &mut |object| reader.add(object))
    });
    finish(reader, outcome, &repository)
}

pub(super) fn read_text(name: &str, text: &str) -> Result<Input, Failure> {
    let mut reader = Reader::default();
    let outcome = joiner_manifests::read_text(name, text.to_owned(), &mut |object| reader.add(object));
    finish(reader, outcome, &Repository::default())
}

fn finish(reader: Reader, outcome: Result<(), Diagnostic>, repository: &Repository) -> Result<Input, Failure> {
    let Reader { mut input, count, skipped, replaced, mut unread, .. } = reader;
    if let Err(error) = outcome {
        return Err(input.findings.fail(error));
    }
    input.findings = input.findings.check()?;
    coverage::of_files(repository, &mut input.findings);
    if count == 0 {
        for Gap { object, reason, .. } in std::mem::take(&mut input.findings.gaps) {
            input.findings.refuse(&Location { origin: None, object }, "", reason);
        }
        return Err(input.findings.fail(Diagnostic::in_file("", "the input holds no objects; check what -f names")));
    }
    // A dump has the pods that its own objects have made.
    unread.retain(|it| !(it.was_stored && input.edits.has_cluster()));
    let (total, gaps) = (unread.len(), Vec::from_iter(unread.into_iter().filter_map(|it| it.gap(repository))));
    if gaps.len() < total {
        let objects = crate::words::count(total - gaps.len(), "Flux or Argo CD object");
        input.findings.notes.push(format!("The paths of {objects} are taken to mean the folders that were read."));
    }
    input.findings.gaps.extend(gaps);
    input.apply_scalers();
    if !skipped.is_empty() {
        // Their pods are left out, so they must not be cut from the list.
        let mut skipped = Vec::from_iter(skipped);
        skipped.sort_by_key(|(kind, _)| !kind.starts_with("CronJob"));
        let kinds = abridged(skipped.iter().map(|(kind, count)| format!("{count} {kind}")), 10);
        input.findings.notes.push(format!("Skipped, since planning does not read their kinds: {kinds}."));
    }
    if !replaced.is_empty() {
        let names = abridged(replaced.into_iter(), 5);
        input.findings.notes.push(format!("Given more than once, and the last one counts: {names}."));
    }
    Ok(input)
}

#[derive(Default)]
struct Reader {
    input: Input,
    schemas: Schemas,
    count: usize,
    /// How many there were of each kind that is not read.
    skipped: BTreeMap<String, usize>,
    replaced: BTreeSet<String>,
    unread: Vec<Unread>,
    alternatives: Alternatives,
    /// Set once a snapshot file is read. Its objects were checked when it was taken, and now lack fields.
    snapshot: Option<Origin>,
    /// The unknown fields of stored objects that have been reported. Each is reported once, since a newer server puts
    /// it on every pod.
    reported: BTreeSet<(Kind, String)>,
}

impl Reader {
    fn add(&mut self, object: joiner_manifests::Object) -> Result<(), Diagnostic> {
        let joiner_manifests::Object { value, origin, repeated } = object;
        self.count += 1;
        if self.count % 256 == 1 {
            terminal::progress(format!("Reading objects: {}", self.count));
        }
        if snapshot::is_item(&value) {
            let is_first = self.count == 1 && !self.input.header.is_whole_cluster;
            self.snapshot = Some(origin.clone());
            return self.input.read_item(&value, is_first).map_err(|(field, message)| origin.diagnose(field, message));
        }
        self.add_object(value, origin, repeated);
        self.input.findings.check_limit()
    }

    fn add_object(&mut self, mut value: Value, origin: Origin, repeated: Vec<String>) {
        let (api_version, kind_name) = (text(&value["apiVersion"]).to_owned(), text(&value["kind"]).to_owned());
        let kind = Kind::of(&api_version, &kind_name);
        let provider = Provider::with_class(|class| class.api_version == api_version && class.kind == kind_name);
        let is_recorded = self.snapshot.as_ref().is_some_and(|snapshot| snapshot.is_in_file_of(&origin));
        if let Some(namespace) = self.input.namespace.as_deref().filter(|_| !is_recorded)
            && (kind.is_some_and(Kind::is_namespaced) || is_scaler(&api_version, &kind_name))
            && value["metadata"].is_object()
            && value["metadata"]["namespace"].is_null()
        {
            value["metadata"]["namespace"] = namespace.into();
        }

        let metadata = &value["metadata"];
        let name = match (text(&metadata["name"]), text(&metadata["generateName"])) {
            ("", prefix) if !prefix.is_empty() => format!("{prefix}{}", self.count),
            (name, _) => name.to_owned(),
        };
        let key = kind.map(|kind| ObjectKey::new(kind, text(&metadata["namespace"]), &name));
        let object = match &key {
            _ if name.is_empty() => kind_name.clone(),
            Some(key) => key.to_string(),
            None => format!("{kind_name} {name}"),
        };
        let location = Location { origin: Some(origin.clone()), object };

        if Usage::reads(&api_version, &kind_name) {
            let added = self.input.usage.add(&value);
            return self.refuse(&location, added.err());
        }
        let mut variables =
            if is_recorded || was_stored(&value) { Variables::default() } else { Variables::of(&value) };
        if is_scaler(&api_version, &kind_name) {
            return self.add_scaler(&value, &origin, &location, variables);
        }
        if kind.is_none() && provider.is_none() {
            self.unread.extend(Unread::of(&value, was_stored(&value)));
            let mistake = if self.skipped.contains_key(&type_name(&api_version, &kind_name)) {
                None
            } else {
                versions::mistake(&api_version, &kind_name)
            };
            match mistake {
                Some((field, message)) => self.input.findings.refuse(&location, field, message),
                None => *self.skipped.entry(type_name(&api_version, &kind_name)).or_default() += 1,
            }
            return;
        }
        if name.is_empty() {
            let message = "is missing, or is not text; give the object a name, in quotes if it looks like a number";
            return self.input.findings.refuse(&location, "metadata.name", message);
        }
        value["metadata"]["name"] = name.as_str().into();
        for field in repeated {
            self.input.findings.warn(&location, &field, "is given more than once, and the last value counts; keep one");
        }

        let mut errors = if is_recorded {
            Errors::new()
        } else if joiner_crds::admits(&api_version, &kind_name) {
            self.admit(kind, &mut value, &location)
        } else {
            kind.map(|kind| self.check(kind, &value, &location)).unwrap_or_default()
        };
        variables.excuse(&mut errors);
        if !errors.is_empty() {
            return self.refuse(&location, errors);
        }
        let is_readable = kind.is_none_or(|kind| variables.remove_invalid(kind, &mut value));
        variables.report(&location, provider.map_or(&[], |it| it.class_fields()), &mut self.input.findings);
        if !is_readable {
            let gap = Gap::new(GapKind::Variable, location.object, "is left out, since it needs its variables");
            return self.input.findings.gaps.push(gap);
        }
        self.store(key, provider, value, origin, location);
    }

    /// `key` is that of an object, and `provider` that of a node class.
    fn store(
        &mut self,
        key: Option<ObjectKey>,
        provider: Option<Provider>,
        mut value: Value,
        origin: Origin,
        location: Location,
    ) {
        let Input { objects, whole, origins, classes, edits, findings, .. } = &mut self.input;
        let is_repeat = match (key, provider) {
            (Some(key), _) => {
                let is_edit = edits.is_edit(&value, &origin, !objects.contains_key(&key));
                findings.gaps.extend(self.alternatives.add(&value, &origin, is_edit));
                let bound = objects.get(&key).filter(|_| is_edit).and_then(|earlier| still_bound(&value, earlier));
                let value = bound.unwrap_or(value);
                let earlier_whole = whole.as_mut().map(|it| it.insert(key.clone(), as_stored(&key, value.clone())));
                if let Some(earlier) = earlier_whole.filter(|_| is_edit) {
                    edits.earlier_whole.entry(key.clone()).or_insert(earlier);
                }
                let earlier = match Object::decode(key.kind, value) {
                    Ok(object) => objects.insert(key.clone(), object),
                    Err(error) => return findings.refuse(&location, &error.field, error.problem),
                };
                origins.insert(key.clone(), origin);
                let is_repeat = earlier.is_some() && !is_edit;
                if is_edit {
                    edits.earlier.entry(key).or_insert(earlier);
                }
                is_repeat
            }
            (None, Some(provider)) => {
                let name = text(&value["metadata"]["name"]).to_owned();
                let earlier = classes.get(provider, &name);
                let (is_new, is_edit) = (earlier.is_none(), edits.is_edit(&value, &origin, earlier.is_none()));
                findings.gaps.extend(self.alternatives.add(&value, &origin, is_edit));
                if is_edit {
                    earlier.into_iter().for_each(|earlier| keep_resolved(&mut value, earlier));
                    edits.earlier_classes.get_or_insert_with(|| classes.clone());
                }
                classes.insert(provider, name, value, location.clone());
                !is_new && !is_edit
            }
            (None, None) => return,
        };
        if is_repeat {
            self.replaced.insert(location.object);
        }
    }

    fn add_scaler(&mut self, value: &Value, origin: &Origin, location: &Location, mut variables: Variables) {
        let Input { scalers, edits, findings, .. } = &mut self.input;
        match Scaler::read(value) {
            Ok(Some((target, mut scaler))) => {
                scaler.is_edit = edits.is_edit(value, origin, !scalers.contains_key(&target));
                findings.gaps.extend(self.alternatives.add(value, origin, scaler.is_edit));
                scalers.insert(target, scaler);
            }
            Ok(None) => {}
            Err((field, _)) if variables.blame(&field) => variables.report(location, &[], findings),
            Err((field, message)) => findings.refuse(location, &field, message),
        }
    }

    fn refuse(&mut self, location: &Location, errors: impl IntoIterator<Item = (String, String)>) {
        errors.into_iter().for_each(|(field, message)| self.input.findings.refuse(location, &field, message));
    }

    /// Applies the CRD to one of Joiner's own kinds.
    fn admit(&mut self, kind: Option<Kind>, value: &mut Value, location: &Location) -> Errors {
        // A dump has thousands of claims, which passed when they were stored and which nobody edits.
        if kind == Some(Kind::NodeClaim) && was_stored(value) {
            return Errors::new();
        }
        match joiner_crds::admit(value) {
            Ok(warnings) => {
                warnings.into_iter().for_each(|found| self.input.findings.warn(location, &found.path, found.message));
                Errors::new()
            }
            Err(errors) => errors.into_iter().map(|found| (found.path, found.message)).collect(),
        }
    }

    /// Checks one of Kubernetes' own kinds against its schema.
    fn check(&mut self, kind: Kind, value: &Value, location: &Location) -> Errors {
        let (findings, mut errors) = (&mut self.input.findings, Errors::new());
        let is_stored = was_stored(value);
        self.schemas.check(kind, value, &mut |field, problem| match problem {
            Problem::Unknown { name, .. } if is_stored && !self.reported.insert((kind, name.to_owned())) => {}
            Problem::Unknown { .. } | Problem::Missing => findings.warn(location, field, problem),
            // A server that stored the value knows better than our list.
            Problem::NotAChoice { .. } if is_stored => {}
            Problem::WrongType { .. } | Problem::NoContainers | Problem::NotAChoice { .. } | Problem::NoSkew => {
                errors.push((field.to_owned(), problem.to_string()));
            }
        });
        errors
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn was_stored(object: &Value) -> bool {
    object["metadata"].get("resourceVersion").is_some()
}

/// The core group goes without saying.
fn type_name(api_version: &str, kind: &str) -> String {
    if api_version == "v1" { kind.to_owned() } else { format!("{kind} ({api_version})") }
}
