//! Which colour a pod has: its namespace's, or its workload's where there are too few namespaces to tell much.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Pod, Role, Snapshot, keys};

use crate::words::{printable, workload};

/// The style sheet has the classes `c0` to `c9`: one for each of the largest series, and then these two.
const OTHER: usize = 8;
const DAEMONS: usize = 9;

/// A namespace, and a workload in it or nothing.
type Series<'a> = (&'a str, &'a str);

pub(super) struct Palette<'a> {
    is_by_workload: bool,
    /// The largest first.
    series: Vec<Series<'a>>,
    has_daemons: bool,
}

pub(super) struct Swatch {
    pub(super) colour: usize,
    pub(super) name: String,
}

impl<'a> Palette<'a> {
    pub(super) fn of(snapshot: &'a Snapshot) -> Self {
        let pods = snapshot.nodes.iter().flat_map(|node| node.pods.iter()).chain(&snapshot.pending);
        let (daemons, pods): (Vec<_>, Vec<_>) = pods.partition(|pod| is_daemon(pod));
        let is_by_workload = pods.iter().map(|pod| &pod.namespace).collect::<BTreeSet<_>>().len() <= 3;
        let mut sizes = BTreeMap::<_, i64>::new();
        for pod in pods {
            let size = sizes.entry(series(pod, is_by_workload)).or_default();
            *size = size.saturating_add(pod.shape.requests.get(keys::CPU));
        }
        let mut series: Vec<_> = sizes.keys().copied().collect();
        series.sort_by_key(|series| Reverse(sizes[series]));
        Self { is_by_workload, series, has_daemons: !daemons.is_empty() || !snapshot.daemons.is_empty() }
    }

    pub(super) fn colour(&self, pod: &Pod) -> usize {
        let own = series(pod, self.is_by_workload);
        if is_daemon(pod) { DAEMONS } else { self.series.iter().take(OTHER).position(|it| *it == own).unwrap_or(OTHER) }
    }

    pub(super) fn name(&self, colour: usize) -> String {
        match (colour, self.series.get(colour).filter(|_| colour < OTHER)) {
            (_, Some((namespace, ""))) => printable(namespace),
            (_, Some((namespace, workload))) => printable(&format!("{namespace}/{workload}")),
            (DAEMONS, _) => "DaemonSets".to_owned(),
            _ if self.is_by_workload => "Other workloads".to_owned(),
            _ => "Other namespaces".to_owned(),
        }
    }

    pub(super) fn legend(&self) -> Vec<Swatch> {
        let colours = (0..self.series.len().min(OTHER + 1)).chain(self.has_daemons.then_some(DAEMONS));
        colours.map(|colour| Swatch { colour, name: self.name(colour) }).collect()
    }
}

pub(super) fn is_daemon(pod: &Pod) -> bool {
    matches!(pod.role, Role::Daemon | Role::Mirror)
}

fn series(pod: &Pod, is_by_workload: bool) -> Series<'_> {
    (&pod.namespace, if is_by_workload { workload(pod) } else { "" })
}
