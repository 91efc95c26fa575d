//! Objects -> the index -> a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::{ConditionStatus, Conditioned, condition};
use joiner_manifests::{Diagnostic, Origin};
use joiner_model::{Catalog, Role, Snapshot, Timestamp};
use joiner_state::{Context, Index, Kind, Note, Object, ObjectKey, PodRecord, Remark, Settings, Source};

use super::catalog_file::CatalogFile;
use super::class_drift::drifted_claims;
use super::classes::{Classes, lacks_pools};
use super::findings::{Failure, Findings, Location};
use super::node_groups::GroupCatalogs;
use super::prices::is_for_nodes;
use super::{Input, Loaded, coverage};
use crate::planning::Planning;

/// What the snapshots with and without the edits have in common.
struct Common<'a> {
    planning: &'a Planning,
    now: Timestamp,
    is_whole_cluster: bool,
    file: Option<CatalogFile>,
    origins: &'a BTreeMap<ObjectKey, Origin>,
}

impl Input {
    pub(super) fn resolve(self, planning: &Planning) -> Result<Loaded, Failure> {
        let Self { mut objects, origins, classes, mut findings, edits, usage, header, file, .. } = self;
        let inputs = planning.inputs();
        let common =
            Common { planning, now: inputs.now, is_whole_cluster: header.is_whole_cluster, file, origins: &origins };
        let is_pool_assumed = lacks_pools(&objects);
        let unedited = (!edits.is_empty()).then(|| {
            let objects = edits.undone(&objects).map(|object| (object.key(), object.clone())).collect();
            let classes = edits.earlier_classes.as_ref().unwrap_or(&classes).clone();
            common.snapshot(objects, classes, &BTreeMap::new(), &mut Findings::default()).map(|(it, ..)| it)
        });
        for (key, reason) in drifted_claims(&objects, edits.earlier_classes.as_ref(), &classes) {
            if let Some(Object::NodeClaim(claim)) = objects.get_mut(&key) {
                claim.set_condition(condition::DRIFTED, ConditionStatus::True, &reason, "", inputs.now);
            }
        }
        let (snapshot, index, context, group_catalogs) =
            match common.snapshot(objects, classes, &edits.earlier, &mut findings) {
                Ok(found) => found,
                Err(error) => return Err(findings.fail(error)),
            };
        let unedited = unedited.and_then(Result::ok);

        let (mistakes, mut remarks): (Vec<_>, Vec<_>) =
            index.notes().into_iter().partition(|note| note.remark.is_warning());
        let is_fatal = |field: &str| field.ends_with(".schedule") || field.starts_with("metadata.annotations.");
        let fatal = mistakes.iter().filter(|it| matches!(&it.remark, Remark::Invalid { field, .. } if is_fatal(field)));
        let pool_errors = fatal.filter(|it| it.object.kind == Kind::NodePool).map(ToString::to_string).collect();
        for Note { object, remark } in mistakes {
            match remark {
                Remark::Invalid { field, problem } => findings.warn(&common.location(&object), &field, problem),
                other => findings.warn(&common.location(&object), "", other),
            }
        }
        findings.notes.extend(summarise(&remarks));
        remarks.extend(index.pods().filter_map(|record| why_not_planned(record)));
        let mut gaps = std::mem::take(&mut findings.gaps);
        gaps.extend(coverage::of_cluster(&snapshot, &remarks));
        gaps.sort();
        gaps.dedup();
        let (warnings, notes) = findings.finish();
        let removals = index.removals().values().cloned().collect();
        let node_catalogs =
            context.classes.into_iter().filter(|(it, _)| is_for_nodes(it)).map(|(_, it)| it.catalog).collect();
        Ok(Loaded {
            snapshot,
            inputs,
            warnings,
            notes,
            unedited,
            remarks,
            removals,
            pool_errors,
            is_pool_assumed,
            node_catalogs,
            gaps,
            usage,
            group_catalogs,
        })
    }
}

impl Common<'_> {
    fn location(&self, key: &ObjectKey) -> Location {
        Location { origin: self.origins.get(key).cloned(), object: key.to_string() }
    }

    fn snapshot(
        &self,
        mut objects: BTreeMap<ObjectKey, Object>,
        classes: Classes,
        edits: &BTreeMap<ObjectKey, Option<Object>>,
        findings: &mut Findings,
    ) -> Result<(Snapshot, Index, Context, GroupCatalogs), Diagnostic> {
        let for_groups = objects.iter().filter(|(key, _)| GroupCatalogs::depend_on(key));
        let for_groups = BTreeMap::from_iter(for_groups.map(|(key, object)| (key.clone(), object.clone())));
        let source = match (self.is_whole_cluster, edits.is_empty()) {
            (false, _) => Source::Files,
            (true, true) => Source::List,
            (true, false) => Source::EditedList,
        };
        let mut settings = Settings { source, ..self.planning.settings() };
        let context = classes.resolve(&mut objects, self.file.as_ref(), self.planning, &mut settings, findings)?;
        let mut index = Index::new(settings);
        for (key, object) in objects {
            match edits.get(&key) {
                Some(earlier) => index.apply_edit(object, earlier.as_ref()),
                None => drop(index.apply(object)),
            }
        }
        index.finish_input().map_err(|error| {
            let (pods, limit) = (error.pods, joiner_state::MAX_PODS);
            let message = format!("brings the input to {pods} pods, and the limit is {limit}; lower it");
            self.location(&error.workload).diagnose(error.field, message)
        })?;
        let mut snapshot = index.snapshot(self.now, &context);
        let build = |classes| self.group_catalog(for_groups.clone(), classes);
        let group_catalogs = GroupCatalogs::reprice(&mut snapshot, &for_groups, build);
        Ok((snapshot, index, context, group_catalogs))
    }

    /// The catalogue of an assumed pool, with the overlays that are not meant for some real one.
    fn group_catalog(&self, mut objects: BTreeMap<ObjectKey, Object>, classes: Classes) -> Option<Arc<Catalog>> {
        const POOL: &str = "node-groups.joiner.sh";
        let mut settings = Settings { source: Source::Files, ..self.planning.settings() };
        let context = classes
            .resolve(&mut objects, self.file.as_ref(), self.planning, &mut settings, &mut Findings::default())
            .ok()?;
        let mut index = Index::new(settings);
        for mut object in objects.into_values() {
            if let Object::NodePool(pool) = &mut object {
                pool.metadata.name = Some(POOL.to_owned());
            }
            index.apply(object);
        }
        index.snapshot(self.now, &context).pool(POOL).map(|pool| pool.catalog.clone())
    }
}

/// Why the planner is given no pod of this record, if no note of the index says so.
fn why_not_planned(record: &PodRecord) -> Option<Note> {
    let why = match record.node {
        _ if record.is_finished() => "has finished",
        Some(_) => return None,
        None if record.deleted().is_some() => "is being deleted",
        None if record.pod.role == Role::Workload => return None,
        None => "is a DaemonSet's or a node's own, and can run on that one node only",
    };
    Some(Note { object: record.key(), remark: Remark::NotDemand { why } })
}

/// A dump may cause one remark thousands of times, so only the first few of each sort are printed.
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
