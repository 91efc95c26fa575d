//! AL2 and Windows, whose images have a script that takes the kubelet's flags.

use std::net::IpAddr;

use super::{Bootstrap, Error, list_flag, mime, value_of};

pub(super) fn al2(bootstrap: &Bootstrap, own: &str) -> Result<String, Error> {
    let dns = bootstrap.kubelet.cluster_dns.first();
    let options = [
        ("apiserver-endpoint", Some(bootstrap.cluster.endpoint.clone())),
        ("b64-cluster-ca", Some(bootstrap.cluster.ca_bundle.clone())),
        ("ip-family", dns.filter(|dns| dns.is_ipv6()).map(|_| "ipv6".to_owned())),
        ("dns-cluster-ip", dns.map(IpAddr::to_string)),
        ("use-max-pods", Some("false".to_owned())),
        ("kubelet-extra-args", Some(kubelet_flags(bootstrap))),
        ("local-disks", bootstrap.raid0.then(|| "raid0".to_owned())),
    ];
    // The console has the log too, since a node that fails to join may allow no login.
    let script = format!(
        "#!/bin/bash -xe\nexec &> >(tee /var/log/user-data.log /dev/console | logger -t user-data)\n\
         /etc/eks/bootstrap.sh '{}'{}\n",
        bootstrap.cluster.name,
        arguments("--", &options)
    );
    mime::merge(own, mime::SHELL, mime::Part::new(mime::SHELL, &script))
}

pub(super) fn windows(bootstrap: &Bootstrap, own: &str) -> String {
    let options = [
        ("EKSClusterName", Some(bootstrap.cluster.name.clone())),
        ("APIServerEndpoint", Some(bootstrap.cluster.endpoint.clone())),
        ("Base64ClusterCA", Some(bootstrap.cluster.ca_bundle.clone())),
        ("KubeletExtraArgs", Some(kubelet_flags(bootstrap))),
        ("DNSClusterIP", bootstrap.kubelet.cluster_dns.first().map(IpAddr::to_string)),
    ];
    let script = r#""$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1""#;
    format!("<powershell>\n{own}\n& {script}{}\n</powershell>", arguments("-", &options))
}

/// Bash and PowerShell both take what is in single quotes as it is.
fn arguments(dashes: &str, options: &[(&str, Option<String>)]) -> String {
    let given =
        options.iter().filter_map(|(name, value)| Some((name, value.as_ref().filter(|text| !text.is_empty())?)));
    given.map(|(name, value)| format!(" {dashes}{name} '{value}'")).collect()
}

fn kubelet_flags(bootstrap: &Bootstrap) -> String {
    let kubelet = &bootstrap.kubelet;
    let taints = bootstrap.taints.iter().map(|taint| match value_of(taint) {
        "" => format!("{}:{}", taint.key, taint.effect),
        value => format!("{}={value}:{}", taint.key, taint.effect),
    });
    let mut flags = vec![bootstrap.labels_flag(), list_flag("register-with-taints", taints)];
    let tables = [
        ("kube-reserved", &kubelet.kube_reserved, '='),
        ("system-reserved", &kubelet.system_reserved, '='),
        ("eviction-hard", &kubelet.eviction_hard, '<'),
        ("eviction-soft", &kubelet.eviction_soft, '<'),
        ("eviction-soft-grace-period", &kubelet.eviction_soft_grace_period, '='),
    ];
    for (name, table, sign) in tables.into_iter().filter(|(_, table, _)| !table.is_empty()) {
        flags.push(list_flag(name, table.iter().map(|(key, value)| format!("{key}{sign}{value}"))));
    }
    let numbers = [
        ("max-pods", kubelet.max_pods),
        ("pods-per-core", kubelet.pods_per_core),
        ("eviction-max-pod-grace-period", kubelet.eviction_max_pod_grace_period),
        ("image-gc-high-threshold", kubelet.image_gc_high),
        ("image-gc-low-threshold", kubelet.image_gc_low),
    ];
    flags.extend(numbers.into_iter().filter_map(|(name, number)| Some(format!("--{name}={}", number?))));
    flags.extend(kubelet.cpu_cfs_quota.map(|enforced| format!("--cpu-cfs-quota={enforced}")));
    flags.join(" ")
}
