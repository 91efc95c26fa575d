//! Bottlerocket, whose user data is its settings in TOML. Ours are written over the user's.

use std::collections::BTreeMap;

use joiner_crds::ec2::Ami;
use toml::{Table, Value, toml};

use super::bottlerocket_keys::drop_unknown;
use super::{Bootstrap, Error, value_of};

/// From this release on, Bottlerocket itself knows which folders belong on the instance store.
const FIRST_WITH_DEFAULT_BIND_DIRS: [u32; 2] = [1, 46];

pub(super) fn render(bootstrap: &Bootstrap, own: &str, amis: &[Ami]) -> Result<String, Error> {
    let mut root: Table = own.parse().map_err(|error: toml::de::Error| {
        let line =
            error.span().map_or(0, |span| own.bytes().take(span.start).filter(|byte| *byte == b'\n').count()) + 1;
        Error::Invalid(format!(
            "spec.userData: line {line}: {}; write Bottlerocket's settings in TOML",
            error.message()
        ))
    })?;
    let settings = table_in(&mut root, "settings")?;
    drop_unknown(settings);
    let kubernetes = table_in(settings, "kubernetes")?;
    kubernetes.extend(generated(bootstrap).into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    table_in(kubernetes, "node-labels")?
        .extend(bootstrap.labels.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
    if bootstrap.raid0 {
        table_in(settings, "bootstrap-commands")?.insert("000-mount-instance-storage".to_owned(), mount(amis).into());
    }
    Ok(root.to_string())
}

pub(super) fn dropped_keys(own: &str) -> Vec<String> {
    let mut root: Table = own.parse().unwrap_or_default();
    table_in(&mut root, "settings").map(drop_unknown).unwrap_or_default()
}

fn table_in<'a>(parent: &'a mut Table, key: &str) -> Result<&'a mut Table, Error> {
    let table = parent.entry(key).or_insert(Table::new().into()).as_table_mut();
    table.ok_or_else(|| Error::Invalid(format!("spec.userData: {key} must be a table; write it as one, or remove it")))
}

/// The keys of `settings.kubernetes`. Where there is no value, the user's stays.
fn generated(bootstrap: &Bootstrap) -> Vec<(&'static str, Option<Value>)> {
    let kubelet = &bootstrap.kubelet;
    let mut taints = BTreeMap::<String, Vec<String>>::new();
    for taint in &bootstrap.taints {
        taints.entry(taint.key.clone()).or_default().push(format!("{}:{}", value_of(taint), taint.effect));
    }
    let text = |text: &str| (!text.is_empty()).then(|| text.into());
    let table = |table: &BTreeMap<String, String>| (!table.is_empty()).then(|| table.clone().into());
    let percent = |percent: Option<i64>| percent.map(|percent| percent.to_string().into());
    vec![
        ("cluster-name", text(&bootstrap.cluster.name)),
        ("api-server", text(&bootstrap.cluster.endpoint)),
        ("cluster-certificate", text(&bootstrap.cluster.ca_bundle)),
        ("cluster-dns-ip", kubelet.cluster_dns.first().map(|dns| dns.to_string().into())),
        ("node-taints", Some(taints.into())),
        ("max-pods", kubelet.max_pods.map(Value::from)),
        ("kube-reserved", table(&kubelet.kube_reserved)),
        ("system-reserved", table(&kubelet.system_reserved)),
        ("eviction-hard", table(&kubelet.eviction_hard)),
        ("eviction-soft", table(&kubelet.eviction_soft)),
        ("eviction-soft-grace-period", table(&kubelet.eviction_soft_grace_period)),
        ("eviction-max-pod-grace-period", kubelet.eviction_max_pod_grace_period.map(Value::from)),
        ("image-gc-high-threshold-percent", percent(kubelet.image_gc_high)),
        ("image-gc-low-threshold-percent", percent(kubelet.image_gc_low)),
        ("cpu-cfs-quota-enforced", kubelet.cpu_cfs_quota.map(Value::from)),
    ]
}

fn mount(amis: &[Ami]) -> Table {
    let mut bind = vec!["apiclient", "ephemeral-storage", "bind"];
    if amis.iter().map(release).min().flatten().is_none_or(|oldest| oldest < FIRST_WITH_DEFAULT_BIND_DIRS) {
        bind.extend(["--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]);
    }
    let mut command = toml! {
        essential = true
        mode = "always"
    };
    command.insert("commands".to_owned(), vec![vec!["apiclient", "ephemeral-storage", "init"], bind].into());
    command
}

/// From a name such as `bottlerocket-aws-k8s-1.33-x86_64-v1.46.0-431fe75a`.
fn release(ami: &Ami) -> Option<[u32; 2]> {
    let (_, version) = ami.name.as_ref()?.strip_prefix("bottlerocket-")?.rsplit_once("-v")?;
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??])
}
