//! Manifests or a cluster -> [`Input`] -> the index -> a snapshot, with all that the user should hear about it.

mod classes;
mod cluster;
mod findings;
mod manifests;
mod schema;
mod versions;

use std::collections::BTreeMap;

use joiner_manifests::{Diagnostic, Origin, Sink};
use joiner_model::{Inputs, Snapshot};
use joiner_state::{Index, Key, Note, Object, Remark, Source};

pub use findings::Failure;

use crate::Options;
use classes::Classes;
use findings::{Findings, Place};

/// All that the planner needs, and what was assumed or left out on the way.
#[derive(Debug)]
pub struct Loaded {
    pub snapshot: Snapshot,
    pub inputs: Inputs,
    /// Probable mistakes that do not stop a plan.
    pub warnings: Vec<Diagnostic>,
    pub notes: Vec<String>,
}

/// Reads the files that `options` names, or else the current cluster.
pub fn load(options: &Options) -> Result<Loaded, Failure> {
    if options.files.is_empty() {
        return cluster::read(options)?.resolve(options, Source::List);
    }
    load_manifests(options, |sink| options.files.iter().try_for_each(|path| joiner_manifests::read_path(path, sink)))
}

/// Reads `text` as if it were the one file, called `name`.
pub fn load_text(name: &str, text: &str, options: &Options) -> Result<Loaded, Failure> {
    load_manifests(options, |sink| joiner_manifests::read_text(name, text.to_owned(), sink))
}

fn load_manifests(
    options: &Options,
    read: impl FnOnce(&mut Sink) -> Result<(), Diagnostic>,
) -> Result<Loaded, Failure> {
    manifests::read(read)?.resolve(options, Source::Files)
}

/// The objects that were read. The index comes later, since its settings depend on the node classes among them.
#[derive(Default)]
struct Input {
    objects: BTreeMap<Key, Object>,
    origins: BTreeMap<Key, Origin>,
    classes: Classes,
    findings: Findings,
}

impl Input {
    fn resolve(self, options: &Options, source: Source) -> Result<Loaded, Failure> {
        let Self { mut objects, origins, classes, mut findings } = self;
        let place = |key: &Key| Place { origin: origins.get(key).cloned(), object: key.to_string() };
        for message in options.unknown_gates() {
            findings.warn(&Place { origin: None, object: "--feature-gates".to_owned() }, "", message);
        }

        let mut settings = joiner_state::Settings { source, ..options.settings() };
        let file = options.instance_types_file_path.as_deref();
        let context = match classes.resolve(&mut objects, file, &mut settings, &mut findings) {
            Ok(context) => context,
            Err(error) => return Err(findings.fail(error)),
        };
        let mut index = Index::new(settings);
        for object in objects.into_values() {
            index.apply(object);
        }
        if source == Source::Files
            && let Err(error) = index.finish_input()
        {
            let message = format!(
                "brings the input to {} pods, and the limit is {}; lower it",
                error.pods,
                joiner_state::MAX_PODS
            );
            return Err(findings.fail(place(&error.workload).diagnose(error.field, message)));
        }
        let inputs = options.inputs();
        let snapshot = index.snapshot(inputs.now, &context);

        let (mistakes, remarks): (Vec<_>, Vec<_>) =
            index.notes().into_iter().partition(|note| note.remark.is_warning());
        for Note { object, remark } in mistakes {
            match remark {
                Remark::Invalid { field, problem } => findings.warn(&place(&object), &field, problem),
                other => findings.warn(&place(&object), "", other),
            }
        }
        findings.notes.extend(summarise(&remarks));
        let (warnings, notes) = findings.finish();
        Ok(Loaded { snapshot, inputs, warnings, notes })
    }
}

/// A dump may earn one remark thousands of times, so only the first few of each sort are spelt out.
fn summarise(notes: &[Note]) -> Vec<String> {
    const SHOWN: usize = 3;
    let mut sorts = indexmap::IndexMap::<_, Vec<&Note>>::new();
    for note in notes {
        sorts.entry((note.object.kind, std::mem::discriminant(&note.remark))).or_default().push(note);
    }
    let mut sentences = Vec::new();
    for alike in sorts.values() {
        match alike.len() {
            ..=SHOWN => sentences.extend(alike.iter().map(|note| format!("{note}."))),
            count => sentences.push(format!("{}. There are {} more like it.", alike[0], count - 1)),
        }
    }
    sentences
}
