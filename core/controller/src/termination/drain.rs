//! Which of a node's pods are to go now.

use std::sync::Arc;

use joiner_model::{Effect, Pod, Role, SignedDuration, Taint, Text, Timestamp, keys};
use joiner_state::PodRecord;

/// How long a pod is waited for after it should have stopped. Its kubelet may be gone.
const OVERDUE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Removal {
    Evict,
    /// Ignores every blocker. The time until this deadline is its grace period.
    Delete(Timestamp),
}

pub(super) struct Drain {
    /// How many pods the node still waits for.
    pub(super) waiting: usize,
    /// By pod uid.
    pub(super) removals: Vec<(Text, Removal)>,
    /// Those whose turn it is, but which ask not to be disrupted.
    pub(super) protected: Vec<Arc<Pod>>,
    /// When time alone changes the answer.
    pub(super) review_at: Timestamp,
}

pub(super) fn next<'a>(
    pods: impl Iterator<Item = &'a Arc<PodRecord>>,
    deadline: Option<Timestamp>,
    now: Timestamp,
) -> Drain {
    let pods: Vec<_> = pods.filter(|record| !is_skipped(record, now)).collect();
    let current = pods.iter().map(|record| wave(record)).min();
    let (mut removals, mut protected, mut times) = (Vec::new(), Vec::new(), Vec::new());
    for record in &pods {
        let pod = &record.pod;
        let forced_at = deadline.and_then(|deadline| match record.deleted() {
            Some(end) => (end > deadline).then_some(now),
            None => Some(deadline.checked_sub(SignedDuration::from_secs(record.grace_seconds)).unwrap_or(now)),
        });
        times.extend(forced_at.into_iter().chain(given_up_at(record)));
        if let Some(deadline) = deadline.filter(|_| forced_at.is_some_and(|at| at <= now)) {
            removals.push((pod.uid.clone(), Removal::Delete(deadline)));
        } else if record.deleted().is_some() || Some(wave(record)) != current {
            continue;
        } else if pod.is_protected(now) {
            protected.push(pod.clone());
            times.extend(pod.protection.end());
        } else {
            removals.push((pod.uid.clone(), Removal::Evict));
        }
    }
    let review_at = times.into_iter().filter(|time| now < *time).min().unwrap_or(Timestamp::MAX);
    Drain { waiting: pods.len(), removals, protected, review_at }
}

/// Whether the pod stays until the instance goes.
pub(super) fn is_left_running(record: &PodRecord, now: Timestamp) -> bool {
    record.pod.role == Role::Mirror
        || Taint::new(keys::DISRUPTED_TAINT, "", Effect::NoSchedule).is_tolerated_by(&record.pod.shape.tolerations)
        || given_up_at(record).is_some_and(|at| at <= now)
}

fn is_skipped(record: &PodRecord, now: Timestamp) -> bool {
    record.is_finished() || is_left_running(record, now)
}

fn given_up_at(record: &PodRecord) -> Option<Timestamp> {
    record.deleted()?.checked_add(OVERDUE).ok()
}

/// Ordinary pods, their daemons, critical pods, critical daemons: each may need those that follow.
fn wave(record: &PodRecord) -> (bool, bool) {
    (record.is_critical, record.pod.role == Role::Daemon)
}

#[cfg(test)]
mod tests {
    use joiner_state::{Index, Object};
    use serde_json::{Value, json};

    use super::*;

    fn second(n: i64) -> Timestamp {
        Timestamp::from_second(1_000_000 + n).unwrap()
    }

    /// Each pod is a name and the fields, by JSON pointer into its metadata, spec or status, that set it apart.
    fn drain(pods: &[(&str, &[(&str, Value)])], deadline: Option<i64>, now: i64) -> Drain {
        let mut index = Index::default();
        for (name, fields) in pods {
            let mut pod = json!({
                "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "uid": name}, "spec": {"nodeName": "n"},
                "status": {"phase": "Running", "startTime": second(0)},
            });
            for (path, value) in *fields {
                let (part, field) = path.split_once('.').unwrap();
                pod[part][field] = value.clone();
            }
            index.apply(Object::from_json(pod).unwrap().unwrap());
        }
        let mut drain = next(index.pods_on("n"), deadline.map(second), second(now));
        drain.removals.sort_by(|a, b| a.0.cmp(&b.0));
        drain
    }

    fn daemon() -> (&'static str, Value) {
        let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "controller": true});
        ("metadata.ownerReferences", json!([owner]))
    }

    fn protected(value: &str) -> (&'static str, Value) {
        ("metadata.annotations", json!({"karpenter.sh/do-not-disrupt": value}))
    }

    fn ending(at: i64) -> (&'static str, Value) {
        ("metadata.deletionTimestamp", json!(second(at)))
    }

    #[test]
    fn waves_go_one_at_a_time() {
        let critical = ("spec.priorityClassName", json!("system-node-critical"));
        let fields = [vec![], vec![daemon()], vec![critical.clone()], vec![critical, daemon()]];
        let pods: Vec<_> = ["a", "b", "c", "d"].into_iter().zip(fields.iter().map(Vec::as_slice)).collect();
        for first in 0..pods.len() {
            assert_eq!(drain(&pods[first..], None, 0).removals, [(pods[first].0.into(), Removal::Evict)]);
        }
    }

    #[test]
    fn a_stopping_pod_holds_its_wave_until_a_minute_after_it_should_have_gone() {
        let pods: [(_, &[_]); 2] = [("slow", &[ending(30)]), ("daemon", &[daemon()])];
        let held = drain(&pods, None, 89);
        assert_eq!((held.waiting, held.removals.len(), held.review_at), (2, 0, second(90)));
        assert_eq!(drain(&pods, None, 90).removals, [("daemon".into(), Removal::Evict)]);
    }

    #[test]
    fn finished_mirror_and_tolerating_pods_are_left_even_at_the_deadline() {
        let pods: [(_, &[_]); 3] = [
            ("done", &[("status.phase", json!("Succeeded"))]),
            ("mirror", &[("metadata.annotations", json!({"kubernetes.io/config.mirror": "x"}))]),
            ("tolerant", &[("spec.tolerations", json!([{"operator": "Exists"}]))]),
        ];
        let drain = drain(&pods, Some(0), 10);
        assert_eq!((drain.waiting, drain.removals.len()), (0, 0));
    }

    #[test]
    fn a_protected_pod_holds_later_waves_but_not_its_own() {
        let pods: [(_, &[_]); 3] = [("job", &[protected("2m")]), ("web", &[]), ("daemon", &[daemon()])];
        let early = drain(&pods, None, 60);
        assert_eq!((early.removals, early.review_at), (vec![("web".into(), Removal::Evict)], second(120)));
        assert_eq!(drain(&pods, None, 120).removals, [("job".into(), Removal::Evict), ("web".into(), Removal::Evict)]);
    }

    #[test]
    fn a_deadline_leaves_each_pod_its_own_grace_and_shortens_a_longer_one() {
        let grace = |seconds: i64| ("spec.terminationGracePeriodSeconds", json!(seconds));
        let pods: [(_, &[_]); 4] = [
            ("job", &[protected("true"), grace(40)]),
            ("late", &[ending(101)]),
            ("punctual", &[ending(100)]),
            ("endless", &[daemon(), grace(i64::MAX)]),
        ];
        let deleted = |names: &[&str]| names.iter().map(|it| ((*it).into(), Removal::Delete(second(100)))).collect();
        let early = drain(&pods, Some(100), 0);
        assert_eq!((early.removals, early.review_at), (deleted(&["endless", "late"]), second(60)));
        assert_eq!(drain(&pods, Some(100), 60).removals, deleted(&["endless", "job", "late"]));
    }
}
