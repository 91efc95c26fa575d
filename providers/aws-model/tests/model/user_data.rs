//! What a node is told, and what a class cannot make it do.

use joiner_aws_model::user_data::{Cluster, Error, Node, render};
use joiner_crds::EC2NodeClass;
use serde_json::{Value, json};

use crate::class;
use crate::readers::{
    NODE_CONFIG, SHELL, WINDOWS_SCRIPT, arguments, assert_is_bash, mime_parts, node_config, option, settings,
};

const LABELS: &str = "empty=,karpenter.sh/do-not-sync-taints=true,notk8s.io/team=shop";

pub(crate) fn cluster() -> Cluster {
    Cluster {
        name: "prod".to_owned(),
        endpoint: "https://api.example:443".to_owned(),
        ca_bundle: "Q0E+Q0E=".to_owned(),
        service_cidr: Some("10.100.0.0/16".to_owned()),
        dns_ip: "10.100.0.10".parse().ok(),
    }
}

pub(crate) fn node() -> Node {
    let labels = json!({"notk8s.io/team": "shop", "empty": "", "kubernetes.io/os": "linux", "a.k8s.io/b": "c"});
    let gpu = json!({"key": "gpu", "value": "on", "effect": "NoSchedule", "timeAdded": "2026-01-01T00:00:00Z"});
    let (labels, taints) = serde_json::from_value(json!([labels, [gpu, gpu]])).expect("labels and taints");
    Node { labels, taints, max_pods: 29 }
}

fn rendered(spec: Value) -> Result<String, Error> {
    render(&class(json!({"spec": spec})), &cluster(), &node())
}

fn kubelet() -> Value {
    json!({
        "clusterDNS": ["fd00::a", "fd00::b"], "maxPods": 110, "podsPerCore": 4, "cpuCFSQuota": false,
        "kubeReserved": {"cpu": "80m", "pid": "100"}, "systemReserved": {"memory": "1Gi"},
        "evictionHard": {"memory.available": "5%"}, "evictionSoft": {"nodefs.available": "2Gi"},
        "evictionSoftGracePeriod": {"nodefs.available": "1m30s"}, "evictionMaxPodGracePeriod": 60,
        "imageGCHighThresholdPercent": 85, "imageGCLowThresholdPercent": 80,
    })
}

#[test]
fn al2_runs_the_users_script_and_then_the_bootstrap_script() {
    let spec = json!({"amiFamily": "AL2", "userData": "\u{feff}#!/bin/sh\r\necho é\r\n", "kubelet": kubelet(), "instanceStorePolicy": "RAID0"});
    let parts = mime_parts(&rendered(spec).unwrap());
    assert_eq!((parts.len(), &*parts[0].0, &*parts[0].1, &*parts[1].0), (2, SHELL, "#!/bin/sh\necho é\n", SHELL));
    assert_is_bash(&parts[1].1);
    let mut words = arguments(&parts[1].1, "/etc/eks/bootstrap.sh");
    let flags = shlex::split(&words.remove(12)).unwrap();
    assert_eq!(
        words.join(" "),
        "prod --apiserver-endpoint https://api.example:443 --b64-cluster-ca Q0E+Q0E= --ip-family ipv6 \
         --dns-cluster-ip fd00::a --use-max-pods false --kubelet-extra-args --local-disks raid0"
    );
    assert_eq!(
        flags.join(" "),
        format!(
            "--node-labels={LABELS} --register-with-taints=gpu=on:NoSchedule,karpenter.sh/unregistered:NoExecute \
             --kube-reserved=cpu=80m,pid=100 --system-reserved=memory=1Gi --eviction-hard=memory.available<5% \
             --eviction-soft=nodefs.available<2Gi --eviction-soft-grace-period=nodefs.available=1m30s --max-pods=110 \
             --pods-per-core=4 --eviction-max-pod-grace-period=60 --image-gc-high-threshold=85 \
             --image-gc-low-threshold=80 --cpu-cfs-quota=false"
        )
    );
}

#[test]
fn al2023_gets_a_node_config_with_any_kubelet_field() {
    let mut config = kubelet();
    config["featureGates"] = json!({"A": true, "no": false});
    config["providerID"] = json!("a\n--//\n1_0: 'b\"");
    let parts = mime_parts(&rendered(json!({"kubelet": config, "instanceStorePolicy": "RAID0"})).unwrap());
    assert_eq!((parts.len(), &*parts[0].0), (1, NODE_CONFIG));
    config["registerWithTaints"] = json!([
        {"key": "gpu", "value": "on", "effect": "NoSchedule"},
        {"key": "karpenter.sh/unregistered", "effect": "NoExecute"},
    ]);
    let expected = json!({
        "cluster": {"name": "prod", "apiServerEndpoint": "https://api.example:443", "certificateAuthority": "Q0E+Q0E=", "cidr": "10.100.0.0/16"},
        "instance": {"localStorage": {"strategy": "RAID0"}},
        "kubelet": {"config": config, "flags": [format!("--node-labels=\"{LABELS}\"")]},
    });
    assert_eq!(node_config(&parts[0].1), expected);
    assert_eq!(
        render(&class(json!({})), &Cluster { service_cidr: None, ..cluster() }, &node()),
        Err(Error::NoServiceCidr)
    );
}

#[test]
fn the_users_parts_come_first_and_unchanged_however_they_were_written() {
    let multipart = "\n Content-Type: multipart/mixed;\r\n boundary=B\r\n\r\npreamble\r\n--B\r\n\
        Content-Type: text/cloud-config\r\nContent-Transfer-Encoding: base64\r\n\r\nYTogYg==\r\n--B  \r\n\r\n--B\r\n\
        Content-Type: text/x-shellscript\r\n\r\necho --B\r\n--//\r\n--//0//--";
    let config = "---\nkind: NodeConfig\nkind: NodeConfig\n";
    let cases: [(&str, &[(&str, &str)]); 6] = [
        (" \n", &[]),
        (config, &[(NODE_CONFIG, config)]),
        ("echo a", &[(SHELL, "echo a")]),
        ("#!/bin/sh\necho step: 1\n", &[(SHELL, "#!/bin/sh\necho step: 1\n")]),
        ("Content-Type: text/cloud-config\n\na: b\n", &[("text/cloud-config", "a: b\n")]),
        (multipart, &[("text/cloud-config", "a: b"), (SHELL, "echo --B\n--//\n--//0//--")]),
    ];
    for (own, expected) in cases {
        let text = rendered(json!({"userData": own})).unwrap();
        let mut parts = mime_parts(&text);
        let kubelet = &node_config(&parts.pop().unwrap().1)["kubelet"]["config"];
        assert_eq!((&kubelet["maxPods"], &kubelet["clusterDNS"]), (&json!(29), &json!(["10.100.0.10"])));
        assert_eq!(parts.iter().map(|(kind, body)| (&**kind, &**body)).collect::<Vec<_>>(), expected);
        assert!(!text.contains('\r'));
    }
}

#[test]
fn bottlerocket_keeps_the_users_settings_under_ours() {
    let own = "[settings.kernel.sysctl]\n'vm.a' = '1'\n[settings.kubernetes]\nmax-pods = 1\nlog-level = 4\n\
        node-labels = {empty = 'no', own = 'yes'}\nnode-taints = {own = ['a:NoSchedule']}\n";
    let expected = json!({
        "kernel": {"sysctl": {"vm.a": "1"}},
        "kubernetes": {
            "log-level": 4, "cluster-name": "prod", "api-server": "https://api.example:443",
            "cluster-certificate": "Q0E+Q0E=", "cluster-dns-ip": "fd00::a", "max-pods": 110,
            "node-labels": {"empty": "", "own": "yes", "notk8s.io/team": "shop", "karpenter.sh/do-not-sync-taints": "true"},
            "node-taints": {"gpu": ["on:NoSchedule"], "karpenter.sh/unregistered": [":NoExecute"]},
            "kube-reserved": {"cpu": "80m", "pid": "100"}, "system-reserved": {"memory": "1Gi"},
            "eviction-hard": {"memory.available": "5%"}, "eviction-soft": {"nodefs.available": "2Gi"},
            "eviction-soft-grace-period": {"nodefs.available": "1m30s"}, "eviction-max-pod-grace-period": 60,
            "image-gc-high-threshold-percent": "85", "image-gc-low-threshold-percent": "80", "cpu-cfs-quota-enforced": false,
        },
    });
    assert_eq!(
        settings(&rendered(json!({"amiFamily": "Bottlerocket", "userData": own, "kubelet": kubelet()})).unwrap()),
        expected
    );
}

#[test]
fn bottlerocket_gets_no_key_that_could_keep_it_from_booting() {
    let own = "[settings.kubernetes]\nmaxPods = 1\nRegistry-QPS = 5\n[settings.kubernetes.static-pods.a]\n\
        enabled = true\nenable = true\n[settings.bootstrap-commands.b]\nmode = 'once'\nretries = 2\n";
    let spec = json!({"amiFamily": "Bottlerocket", "userData": own});
    let settings = settings(&rendered(spec.clone()).unwrap());
    let kubernetes = &settings["kubernetes"];
    assert_eq!((&kubernetes["maxPods"], &kubernetes["registry-qps"]), (&Value::Null, &json!(5)));
    assert_eq!(kubernetes["static-pods"], json!({"a": {"enabled": true}}));
    assert_eq!(settings["bootstrap-commands"], json!({"b": {"mode": "once"}}));
    assert_eq!(
        joiner_aws_model::user_data::dropped_keys(&class(json!({"spec": spec}))),
        [
            "settings.kubernetes.maxPods",
            "settings.kubernetes.static-pods.a.enable",
            "settings.bootstrap-commands.b.retries"
        ]
    );
}

#[test]
fn bottlerocket_is_told_which_folders_to_bind_unless_every_image_knows() {
    let is_told = |releases: &[&str]| {
        let ami = |release| json!({"id": "ami-1", "name": format!("bottlerocket-aws-k8s-1.33-x86_64-{release}-a"), "requirements": []});
        let spec = json!({"amiFamily": "Bottlerocket", "instanceStorePolicy": "RAID0"});
        let class = class(json!({"spec": spec, "status": {"amis": releases.iter().map(ami).collect::<Value>()}}));
        let mount = &settings(&render(&class, &cluster(), &node()).unwrap())["bootstrap-commands"]["000-mount-instance-storage"];
        assert_eq!((&mount["essential"], &mount["commands"][0][2]), (&json!(true), &json!("init")));
        mount["commands"][1][3] == "--dirs"
    };
    assert_eq!(
        [&["v1.46.0", "v2.0.0"][..], &["v1.46.0", "v1.9.0"], &["v1.46.0", "own"], &[]].map(is_told),
        [false, true, true, true]
    );
}

#[test]
fn windows_runs_the_users_lines_first_and_custom_is_left_alone() {
    let text = rendered(json!({"amiFamily": "Windows2022", "userData": "Write-Host a # no newline"})).unwrap();
    assert!(
        text.starts_with("<powershell>\nWrite-Host a # no newline\n& \"$env:") && text.ends_with("\n</powershell>")
    );
    let words = arguments(&text, WINDOWS_SCRIPT);
    let given = ["-EKSClusterName", "-APIServerEndpoint", "-Base64ClusterCA", "-DNSClusterIP"]
        .map(|name| option(&words, name).unwrap());
    assert_eq!(given, ["prod", "https://api.example:443", "Q0E+Q0E=", "10.100.0.10"]);
    assert!(option(&words, "-KubeletExtraArgs").unwrap().ends_with(":NoExecute\" --max-pods=29"));
    assert_eq!(rendered(json!({"amiFamily": "Custom", "userData": "any\r\nthing"})).unwrap(), "any\r\nthing");
}

#[test]
fn user_data_that_no_node_could_use_is_refused_with_the_fix() {
    let mime = |rest| format!("MIME-Version: 1.0\nContent-Type: multipart/mixed{rest}");
    let cases = [
        ("Bottlerocket", "a = 1\n#!/bin/sh\necho a".to_owned(), "spec.userData: line 3: "),
        ("Bottlerocket", "settings.kubernetes = 1".to_owned(), "kubernetes must be a table"),
        ("AL2", mime("\n\n--B\n"), "names no boundary"),
        ("AL2", mime("; boundary=A\n\n--B\n\necho\n--B--"), "no line has the boundary"),
        ("AL2023", mime("; boundary=B\n\n--B\n#!/bin/sh\n--B--"), "line 1 of part 1 is not a MIME header"),
        ("AL2023", "a".repeat(16_000), "and EC2 takes 16384"),
        ("Custom", "a".repeat(16_385), "comes to 16385 bytes"),
    ];
    for (family, own, expected) in cases {
        let error = rendered(json!({"amiFamily": family, "userData": own})).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(rendered(json!({"amiFamily": "Custom", "userData": "a".repeat(16_384)})).is_ok());
}

#[test]
fn a_refusal_never_quotes_the_user_data() {
    let cases = [
        ("AL2023", "Content-Type: multipart/mixed; boundary=B\n\n--B\nexport TOKEN=hunter2\n--B--"),
        ("AL2023", "Content-Type: text/x-shellscript\nexport TOKEN=hunter2"),
        ("AL2", "Content-Type: multipart/mixed; boundary=hunter2\n\nhunter2"),
        ("Bottlerocket", "token = hunter2"),
        ("Bottlerocket", "token = \"hunter2"),
        ("Bottlerocket", "hunter2 = 1\nhunter2 = 2"),
        ("Bottlerocket", "hunter2 = 1\n[hunter2.a]"),
        ("Bottlerocket", "settings = \"hunter2\""),
    ];
    for (family, own) in cases {
        let error = rendered(json!({"amiFamily": family, "userData": own})).unwrap_err().to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_taint_that_would_keep_the_node_from_registering_is_refused() {
    let mut node = node();
    node.taints[0].value = Some("example.com/a".to_owned());
    let error = render(&class(json!({"spec": {"amiFamily": "AL2023"}})), &cluster(), &node).unwrap_err();
    assert!(error.to_string().ends_with("remove the '/'"), "{error}");
}

#[test]
fn no_value_can_leave_its_place() {
    type Edit = fn(&mut EC2NodeClass, &mut Cluster, &mut Node, String);
    let places: [Edit; 13] = [
        |_, cluster, _, text| cluster.name = text,
        |_, cluster, _, text| cluster.endpoint = text,
        |_, cluster, _, text| cluster.ca_bundle = text,
        |_, cluster, _, text| cluster.service_cidr = Some(text),
        |_, _, node, text| node.labels.extend([(text, "a".to_owned())]),
        |_, _, node, text| node.labels.extend([("a".to_owned(), text)]),
        |_, _, node, text| node.taints[0].key = text,
        |_, _, node, text| node.taints[0].value = Some(text),
        |_, _, node, text| node.taints[0].effect = text,
        |class, _, _, text| class.spec.kubelet = json!({"clusterDNS": [text]}).as_object().cloned(),
        |class, _, _, text| class.spec.kubelet = json!({"kubeReserved": {"cpu": text}}).as_object().cloned(),
        |class, _, _, text| class.spec.kubelet = json!({"kubeReserved": {text: "1"}}).as_object().cloned(),
        |class, _, _, text| {
            class.spec.kubelet = json!({"evictionHard": {"memory.available": text}}).as_object().cloned()
        },
    ];
    let texts = [
        "1'; a; '",
        "1\" --a=\"",
        "$(a)",
        "`a`",
        "1,a=b",
        "1\n--//",
        "1\\",
        "1’; a",
        "</powershell>",
        "1 #a",
        "%n",
        "1\0",
        "--a",
    ];
    for family in ["AL2", "AL2023", "Bottlerocket", "Windows2022"] {
        let plain = class(json!({"spec": {"amiFamily": family}}));
        for (index, edit) in places.iter().enumerate() {
            for text in texts {
                let (mut class, mut cluster, mut node) = (plain.clone(), cluster(), node());
                edit(&mut class, &mut cluster, &mut node, text.to_owned());
                let result = render(&class, &cluster, &node);
                assert!(matches!(result, Err(Error::Invalid(_))), "{family}, place {index}, {text:?}: {result:?}");
            }
        }
    }
}
