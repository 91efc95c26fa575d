//! Mistakes in a pool's controls and in quotas, and what a simulation says of them.

use crate::simulate::{shop, simulate};
use crate::support::{POOL, WEB, assert_mentions, documents, plan};

fn with_annotation(annotation: &str) -> String {
    POOL.replacen("name: main", &format!("name: main\n  annotations: {{{annotation}}}"), 1)
}

#[test]
fn a_schedule_that_cannot_be_read_fails_a_plan_that_has_no_nodes() {
    let with = |schedule: &str| {
        let budgets = format!(
            "spec:\n  disruption: {{consolidateAfter: 0s, budgets: [{{nodes: '0', schedule: '{schedule}', duration: 1h}}]}}\n"
        );
        plan(POOL.replacen("spec:\n", &budgets, 1))
    };
    assert_eq!(with("CRON_TZ=America/New_York 0 9 * * mon-fri").code, Some(0));
    for (schedule, fix) in [("61 9 * * *", "write five cron fields"), ("CRON_TZ=Berlin 0 9 * * *", "Europe/Berlin")] {
        let run = with(schedule);
        assert_eq!(run.code, Some(2), "{run:?}");
        assert_mentions(&run.err, &["in.yaml", "budgets[0].schedule", fix]);
    }
}

#[test]
fn a_bad_annotation_fails_the_pool_with_the_fix() {
    for (annotation, fix) in [
        ("joiner.sh/time-zone: Mars", "IANA name"),
        ("joiner.sh/max-spot: '0.7'", "from 0% to 100%"),
        ("joiner.sh/canary-nodes: '0'", "above 0"),
        ("joiner.sh/canary-soak: soon", "such as 30m"),
        ("joiner.sh/resume-drift: 'true'", "the present time"),
    ] {
        let run = plan(with_annotation(annotation));
        assert_eq!(run.code, Some(2), "{run:?}");
        assert_mentions(&run.err, &[annotation.split(':').next().unwrap(), fix]);
    }
}

#[test]
fn a_misspelt_annotation_is_named_with_the_right_ones() {
    let run = plan(with_annotation("joiner.sh/canary-node: '3'"));
    assert_eq!(run.code, Some(0), "{run:?}");
    assert_mentions(&run.err, &["in.yaml", "joiner.sh/canary-node,", "joiner.sh/canary-nodes"]);
}

#[test]
fn savings_pass_no_check_with_a_bad_annotation() {
    let folder = shop();
    folder.write("in.yaml", documents(&[&with_annotation("joiner.sh/max-spot: '0.7'"), WEB]));
    let run =
        folder.joiner(&["savings", "-f=in.yaml", "--instance-types-file-path=types.json", "--max-hourly-cost=100"]);
    assert_eq!(run.code, Some(3), "{run:?}");
    assert_mentions(&run.err, &["--max-hourly-cost: cannot tell, because NodePool main has a mistake"]);
}

#[test]
fn a_pool_with_a_bad_annotation_is_not_simulated() {
    let folder = shop();
    folder.write("in.yaml", documents(&[&with_annotation("joiner.sh/max-spot: '0.7'"), WEB]));
    let run = simulate(&folder, &["-f=in.yaml", "--for=10m"]);
    assert_eq!((run.code, &*run.out), (Some(2), ""), "{run:?}");
    assert_mentions(&run.err, &["joiner.sh/max-spot", "from 0% to 100%"]);
}

#[test]
fn a_simulation_says_that_a_drift_has_halted() {
    let folder = shop();
    let edit = "at: 1m\npatch:\n  apiVersion: karpenter.sh/v1\n  kind: NodePool\n  metadata: {name: main}\n  \
                spec: {template: {metadata: {labels: {joiner.sh/simulated-crash: 'true'}}}}\n";
    let small = POOL.replacen("name: main", "name: main\n  annotations: {joiner.sh/canary-nodes: '1'}", 1);
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 [{topologyKey: kubernetes.io/hostname, labelSelector: {}}]}}\n      containers:";
    folder.write("in.yaml", documents(&[&small, &WEB.replacen("containers:", apart, 1)]));
    folder.write("edit.yaml", edit);
    let run = simulate(&folder, &["-f=in.yaml", "--timeline=edit.yaml", "--for=1h", "-o", "table"]);
    assert_mentions(run.text(), &["in pool main", "has halted"]);
}

#[test]
fn a_quota_on_a_misspelt_resource_gets_a_warning() {
    let quota = |resource: &str| {
        let head = "apiVersion: autoscaling.x-k8s.io/v1beta1\nkind: CapacityQuota\nmetadata: {name: all}";
        plan(documents(&[POOL, &format!("{head}\nspec: {{limits: {{resources: {{{resource}: 1}}}}}}\n")]))
    };
    assert_mentions(&quota("cpus").err, &["spec.limits.resources.cpus", "caps nothing"]);
    assert_eq!(["cpu", "nvidia.com/gpu"].map(|resource| quota(resource).err), ["", ""]);
}
