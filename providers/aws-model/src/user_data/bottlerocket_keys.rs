//! The keys of a class's Bottlerocket settings that reach the node.
//!
//! Bottlerocket does not boot if its user data has a key that it does not know. Karpenter drops all but these, so a
//! class may have carried a misspelt key for years. Keys that Bottlerocket knows and Karpenter does not are dropped
//! too: they have never had an effect, and a pinned image may be older than they are.

use toml::{Table, Value};

/// Each table whose keys are checked, as a path below `settings`, with the keys that it keeps. `*` is any name.
const KNOWN: [(&str, &str); 5] = [
    (
        "kubernetes",
        "allowed-unsafe-sysctls api-server cloud-provider cluster-certificate cluster-dns-ip cluster-domain \
         cluster-name container-log-max-files container-log-max-size container-log-max-workers \
         container-log-monitor-interval cpu-cfs-quota-enforced cpu-manager-policy cpu-manager-policy-options \
         cpu-manager-reconcile-period credential-providers device-ownership-from-security-context event-burst \
         event-qps eviction-hard eviction-max-pod-grace-period eviction-soft eviction-soft-grace-period \
         hostname-override-source ids-per-pod image-gc-high-threshold-percent image-gc-low-threshold-percent \
         kube-api-burst kube-api-qps kube-reserved log-level max-pods memory-manager-policy node-labels node-taints \
         pod-pids-limit registry-burst registry-qps seccomp-default server-tls-bootstrap shutdown-grace-period \
         shutdown-grace-period-for-critical-pods single-process-oom-kill static-pods system-reserved \
         topology-manager-policy topology-manager-policy-options topology-manager-scope",
    ),
    ("kubernetes.credential-providers.*", "cache-duration enabled environment image-patterns"),
    ("kubernetes.static-pods.*", "enabled manifest"),
    ("kubernetes.topology-manager-policy-options", "max-allowable-numa-nodes prefer-closest-numa-nodes"),
    ("bootstrap-commands.*", "commands essential mode"),
];

/// Returns the full names of the keys that it has removed.
pub(super) fn drop_unknown(settings: &mut Table) -> Vec<String> {
    let mut dropped = Vec::new();
    for (path, known) in KNOWN {
        prune(settings, "settings", &path.split('.').collect::<Vec<_>>(), known, &mut dropped);
    }
    dropped
}

fn prune(table: &mut Table, name: &str, path: &[&str], known: &str, dropped: &mut Vec<String>) {
    let [step, rest @ ..] = path else {
        for (key, value) in std::mem::take(table) {
            // Karpenter reads a key in any case, and Bottlerocket does not.
            match known.split(' ').find(|it| it.eq_ignore_ascii_case(&key)) {
                Some(key) => drop(table.insert(key.into(), value)),
                None => dropped.push(format!("{name}.{key}")),
            }
        }
        return;
    };
    for (key, value) in table.iter_mut().filter(|(key, _)| *step == "*" || key == step) {
        if let Value::Table(inner) = value {
            prune(inner, &format!("{name}.{key}"), rest, known, dropped);
        }
    }
}
