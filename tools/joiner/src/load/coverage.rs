//! Says what was counted and what could not be.

use std::collections::{BTreeMap, BTreeSet};

use joiner_manifests::Repository;
use joiner_model::{Price, Snapshot, keys};
use joiner_state::{Kind, Note, Remark};

use super::findings::{Findings, Location};
use crate::gap::{Gap, GapKind};
use crate::providers::Provider;
use crate::reservations;
use crate::words::{abridged, count};

pub(super) fn of_files(repository: &Repository, findings: &mut Findings) {
    for it in &repository.unrendered {
        let object = format!("{} {}", it.what, it.path);
        findings.gaps.push(Gap::new(GapKind::Unrendered, object, format!("is not rendered: {}", it.why)));
    }
    for pattern in &repository.idle_exclusions {
        let location = Location { origin: None, object: "--exclude".to_owned() };
        findings.warn(&location, "", format!("{pattern} matches nothing in the folders of -f; check it"));
    }
    for (paths, done, noun, how) in [
        (&repository.rendered, "Rendered", "kustomization", ", for one cluster"),
        (&repository.not_manifests, "Passed over", "file", " with no manifest"),
        (&repository.unused, "Passed over", "file", " that no rendered kustomization uses"),
        (&repository.excluded, "Excluded", "path", ""),
    ] {
        if !paths.is_empty() {
            findings.notes.push(format!("{done} {}{how}: {}.", count(paths.len(), noun), abridged(paths.iter(), 5)));
        }
    }
}

/// The nodes and pools whose cost, now or later, is not known.
pub(super) fn of_cluster(snapshot: &Snapshot, remarks: &[Note]) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for Note { object, remark } in remarks.iter().filter(|note| note.object.kind == Kind::NodePool) {
        if let Remark::ForeignClass { group, .. } = remark {
            let reason = format!("belongs to {group}, so what it launches and removes is not known");
            gaps.push(Gap::new(GapKind::OtherAutoscaler, object.to_string(), reason));
        }
    }
    let (mut by_manager, mut unpriced, mut types) = (BTreeMap::<_, usize>::new(), 0, BTreeSet::new());
    for node in &snapshot.nodes {
        if let Some(manager) = Provider::all().find_map(|provider| provider.manager_of(&node.labels)) {
            *by_manager.entry(manager).or_default() += 1;
        }
        // A price of 0 is how a catalogue says that it has none.
        if node.price.is_none_or(|price| price == Price::ZERO) && reservations::billed(snapshot, node).is_none() {
            unpriced += 1;
            types.insert(node.label(keys::INSTANCE_TYPE).unwrap_or("no instance type"));
        }
    }
    for (manager, nodes) in by_manager {
        let reason = format!("run by {manager}, whose fees and moves are not known");
        gaps.push(Gap::new(GapKind::OtherAutoscaler, count(nodes, "node"), reason));
    }
    if unpriced > 0 {
        let reason = format!("of unknown price: {}", abridged(types.iter(), 3));
        gaps.push(Gap::new(GapKind::UnknownPrice, count(unpriced, "node"), reason));
    }
    gaps
}
