use std::sync::Arc;

use joiner_model::{Effect, PodSelector, Taint, keys};
use joiner_state::{Kind, SchedulerConfig};

use crate::fixture::*;

fn cpu(yaml: &str) -> i64 {
    Cluster::new().shape(yaml).requests.get("cpu")
}

fn container(name: &str, cpu: &str) -> String {
    format!("name: {name}, resources: {{requests: {{cpu: {cpu}}}}}")
}

fn spread(selector: &str) -> String {
    format!(
        "topologySpreadConstraints: [{{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, {selector}}}]"
    )
}

fn anti_affinity(term: &str) -> String {
    format!(
        "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: zone, {term}}}]}}}}"
    )
}

#[test]
fn sidecars_run_beside_containers_and_later_init_containers() {
    let (app, init) = (container("app", "3"), container("init", "4"));
    let sidecar = format!("{}, restartPolicy: Always", container("side", "2"));
    let with = |inits: String| cpu(&format!("spec: {{containers: [{{{app}}}], initContainers: [{inits}]}}"));
    assert_eq!(with(format!("{{{sidecar}}}")), 5000);
    assert_eq!(with(format!("{{{sidecar}}}, {{{init}}}")), 6000);
    assert_eq!(with(format!("{{{init}}}, {{{sidecar}}}")), 5000);
}

#[test]
fn requests_are_summed_before_they_are_rounded() {
    let part = container("app", "300u");
    assert_eq!(cpu(&format!("spec: {{containers: [{{{part}}}, {{{part}}}], overhead: {{cpu: 0.0003}}}}")), 1);
}

#[test]
fn pod_level_requests_replace_the_containers_only_where_given() {
    let containers = "containers: [{resources: {requests: {cpu: 1, memory: 1Gi, example.com/gpu: 1}}}]";
    let yaml = format!(
        "spec: {{{containers}, resources: {{requests: {{cpu: 2}}, limits: {{memory: 4Gi}}}}, overhead: {{cpu: 250m}}}}"
    );
    assert_eq!(
        Cluster::new().shape(&yaml).requests,
        resources([("cpu", 2250), ("memory", 1 << 30), (GPU, 1), ("pods", 1)])
    );
    assert_eq!(cpu("spec: {containers: [{name: app}], resources: {limits: {cpu: 3}}}"), 3000);
}

#[test]
fn a_resize_holds_the_larger_size_unless_it_is_infeasible() {
    let status = "resources: {requests: {cpu: 2}}, allocatedResources: {cpu: 3}";
    for (wanted, reason, expected) in [("1", "Deferred", 3000), ("8", "Deferred", 8000), ("8", "Infeasible", 3000)] {
        let conditions = format!("conditions: [{}]", condition("PodResizePending", reason));
        let app = container("app", wanted);
        let in_container = format!(
            "spec: {{containers: [{{{app}}}]}}, status: {{{conditions}, containerStatuses: [{{name: app, {status}}}]}}"
        );
        let in_pod = format!("spec: {{{app}}}, status: {{{conditions}, {status}}}");
        assert_eq!([cpu(&in_container), cpu(&in_pod)], [expected; 2], "{wanted} {reason}");
    }
}

#[test]
fn spellings_of_one_rule_share_one_shape() {
    let mut cluster = Cluster::new();
    let plain = cluster.shape("spec: {nodeSelector: {kubernetes.io/arch: arm64}}");
    let term = "{matchExpressions: [{key: beta.kubernetes.io/arch, operator: In, values: [arm64, arm64]}]}";
    let spelt_out = cluster.shape(&format!("spec: {{{}}}", required(&format!("{term}, {{}}, {term}"))));
    assert!(Arc::ptr_eq(&plain, &spelt_out));
}

#[test]
fn node_affinity_with_only_empty_terms_matches_nothing() {
    assert!(Cluster::new().shape(&format!("spec: {{{}}}", required("{}"))).nodes.terms().is_empty());
}

#[test]
fn label_keys_give_one_shape_whether_or_not_the_server_has_merged_them() {
    let mut cluster = Cluster::new();
    let mut shape = |rev: &str, merged: &str| {
        let selector = format!(
            "matchLabelKeys: [rev, absent], labelSelector: {{matchLabels: {{app: web}}, matchExpressions: [{merged}]}}"
        );
        cluster.shape(&format!(
            "metadata: {{labels: {{rev: {rev}}}}}, spec: {{{}, {}}}",
            spread(&selector),
            anti_affinity(&selector)
        ))
    };
    let term = "{key: rev, operator: In, values: [one]}";
    let unmerged = shape("one", "");
    assert_eq!(spelt(&unmerged.spreads.first().unwrap().pods.labels), "app In [web], rev In [one]");
    assert_eq!(shape("one", term), unmerged);
    assert_eq!(shape("one", &format!("{term}, {term}")), unmerged);
    assert_eq!(shape("relabelled", term), unmerged);
    assert_ne!(shape("two", ""), unmerged);
}

#[test]
fn mismatch_label_keys_narrow_a_selector_on_the_same_key() {
    let term = anti_affinity(
        "mismatchLabelKeys: [tenant], labelSelector: {matchExpressions: [{key: tenant, operator: Exists}]}",
    );
    let shape = Cluster::new().shape(&format!("metadata: {{labels: {{tenant: red}}}}, spec: {{{term}}}"));
    assert_eq!(spelt(&shape.anti_affinity.first().unwrap().pods.labels), "tenant Exists and NotIn [red]");
}

#[test]
fn an_empty_selector_counts_nothing_in_a_spread_and_everything_in_affinity() {
    let mut cluster = Cluster::new();
    for (selector, everything) in [("labelSelector: {}", true), ("labelSelector: null", false)] {
        let shape = cluster.shape(&format!("spec: {{{}, {}}}", spread(selector), anti_affinity(selector)));
        assert_eq!(shape.spreads.first().unwrap().pods, PodSelector::nothing());
        assert_eq!(shape.anti_affinity.first().unwrap().pods.matches("default", &Default::default()), everything);
    }
}

#[test]
fn a_namespace_selector_follows_the_namespaces() {
    let mut cluster = Cluster::new();
    let term = anti_affinity("labelSelector: {}, namespaces: [listed], namespaceSelector: {matchLabels: {team: red}}");
    cluster.pending("web", &format!("spec: {{{term}}}"));
    let namespaces = |cluster: &mut Cluster| {
        cluster.pod("web").shape.anti_affinity[0].pods.namespaces.as_ref().unwrap().to_vec().join(" ")
    };
    assert_eq!(namespaces(&mut cluster), "listed");
    cluster.apply(Kind::Namespace, "shop", "metadata: {labels: {team: red}}");
    assert_eq!(namespaces(&mut cluster), "listed shop");
    cluster.apply(Kind::Namespace, "shop", "metadata: {labels: {team: blue}}");
    assert_eq!(namespaces(&mut cluster), "listed");

    let all = cluster.shape(&format!("spec: {{{}}}", anti_affinity("labelSelector: {}, namespaceSelector: {}")));
    assert_eq!(all.anti_affinity.first().unwrap().pods.namespaces, None);
}

#[test]
fn a_pods_zone_label_is_dropped_until_a_selector_tests_it() {
    let zone = "topology.kubernetes.io/zone: a";
    let selector = format!("{{matchLabels: {{{zone}}}}}");
    let in_pod = format!("spec: {{{}}}", spread(&format!("labelSelector: {selector}")));
    for (kind, yaml) in [(Kind::Pod, in_pod), (Kind::PodDisruptionBudget, format!("spec: {{selector: {selector}}}"))] {
        let mut cluster = Cluster::new();
        cluster.node("one", "");
        cluster.bound("web", "one", &format!("metadata: {{labels: {{app: web, {zone}}}}}"));
        assert_eq!(cluster.seen("one").pods[0].labels.len(), 1);
        cluster.apply(kind, "picky", &yaml);
        assert!(cluster.seen("one").pods[0].labels.contains_key(keys::ZONE));
    }
}

#[test]
fn host_ports_come_from_containers_that_keep_running() {
    let shape = Cluster::new().shape(
        "spec: {hostNetwork: true, containers: [{ports: [{containerPort: 80, hostIP: 0.0.0.0}]}], initContainers: [\
         {ports: [{hostPort: 1}]}, {restartPolicy: Always, ports: [{hostPort: 53, protocol: UDP, hostIP: 10.0.0.1}]}]}",
    );
    let ports: Vec<_> = shape.host_ports.iter().map(|it| (it.port, &*it.protocol, it.ip.is_some())).collect();
    assert_eq!(ports, [(53, "UDP", true), (80, "TCP", false)]);
}

#[test]
fn steering_a_pod_leaves_its_shape_as_it_was() {
    let mut cluster = Cluster::new();
    let own = "{key: sla, operator: Gt, value: '900'}";
    let before = cluster.shape(&format!("spec: {{tolerations: [{own}]}}"));
    assert!(Taint::new("sla", "950", Effect::NoSchedule).is_tolerated_by(&before.tolerations));
    let after = cluster.shape(&format!("spec: {{tolerations: [{own}, {{key: joiner.sh/held-for, value: claim-1}}]}}"));
    assert!(Arc::ptr_eq(&before, &after));
    let record = cluster.index.pod("probe").unwrap();
    assert_eq!((record.tolerated_holds.join(" ").as_str(), record.ignores_holds), ("claim-1", false));

    cluster.shape("spec: {tolerations: [{operator: Exists}]}");
    assert!(cluster.index.pod("probe").unwrap().ignores_holds);
}

#[test]
fn a_spec_implies_the_features_that_its_node_must_declare() {
    let shape = Cluster::new().shape(
        "spec: {hostNetwork: true, hostUsers: false, initContainers: [{restartPolicyRules: [{action: RestartAllContainers}]}], \
         containers: [{volumeMounts: [{bindMountOptions: [noexec]}]}]}",
    );
    assert_eq!(
        Vec::from_iter(shape.features.iter().cloned()).join(" "),
        "RestartAllContainersOnContainerExits UserNamespacesHostNetworkSupport VolumeBindMountOptions"
    );
}

fn config(constraints: &str) -> Result<SchedulerConfig, String> {
    format!("podTopologySpread: {{defaultConstraints: [{constraints}]}}").parse().map_err(|error| format!("{error}"))
}

const BY_RACK: &str = "topologyKey: rack, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway";

#[test]
fn default_constraints_select_by_services_and_controller() {
    let mut cluster = Cluster::with(|settings| settings.scheduler = config(&format!("{{{BY_RACK}}}")).unwrap());
    let metadata = format!("metadata: {{labels: {{app: web, rev: one}}, {}}}", owned_by("ReplicaSet", "web-1"));
    cluster.pending("web", &metadata);
    let selectors = |cluster: &mut Cluster| {
        Vec::from_iter(cluster.pod("web").shape.spreads.iter().map(|it| spelt(&it.pods.labels)))
    };
    assert!(selectors(&mut cluster).is_empty());
    cluster.apply(Kind::Service, "web", "spec: {selector: {app: web}}");
    cluster.apply(Kind::Service, "db", "spec: {selector: {app: db}}");
    cluster.apply(Kind::Service, "elsewhere/web", "spec: {selector: {rev: one}}");
    assert_eq!(selectors(&mut cluster), ["app In [web]"]);
    cluster.apply(Kind::ReplicaSet, "web-1", "spec: {selector: {matchLabels: {rev: one}}}");
    assert_eq!(selectors(&mut cluster), ["app In [web], rev In [one]"]);

    cluster.pending("web", &format!("{metadata}, spec: {{{}}}", spread("labelSelector: {matchLabels: {own: rule}}")));
    assert_eq!(selectors(&mut cluster), ["own In [rule]"]);
}

#[test]
fn a_bad_scheduler_config_is_refused_with_its_field() {
    let cases = [
        (format!("{{{BY_RACK}, labelSelector: {{}}}}"), "[0]: labelSelector cannot be set"),
        (format!("{{{BY_RACK}, matchLabelKeys: [a]}}"), "[0]: matchLabelKeys cannot be set"),
        (format!("{{{BY_RACK}, skew: 1}}"), "[0]: field \"skew\" is unknown"),
        (format!("{{{BY_RACK}}}, {{{BY_RACK}}}"), "[1]: an earlier one has the same"),
        ("{topologyKey: rack, maxSkew: 1}".into(), "use DoNotSchedule or ScheduleAnyway"),
    ];
    for (constraints, expected) in cases {
        let error = config(&constraints).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(r#"{"profiles": []}"#.parse::<SchedulerConfig>().unwrap_err().to_string().contains("profiles"));
    assert_eq!(" ".parse(), Ok(SchedulerConfig::default()));
}
