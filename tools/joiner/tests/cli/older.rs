//! Manifests of Karpenter's older APIs.

use crate::support::{Folder, WEB, assert_mentions, documents, list, plan};

const PROVISIONER: &str = "\
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: old}
spec:
  providerRef: {name: nodes}
  kubeletConfiguration: {maxPods: 1}
";

const CLASS: &str = "\
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: nodes}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
";

#[test]
fn a_provisioner_plans_with_its_implied_requirements_and_its_kubelet_wherever_its_class_is() {
    for order in [[CLASS, PROVISIONER, WEB], [WEB, PROVISIONER, CLASS]] {
        let run = Folder::new().write("in.yaml", documents(&order)).run(&["-f", "in.yaml", "-o", "json"]);
        let plan = run.json();
        assert_eq!(list(&plan["nodeClaims"]).len(), 3, "a node holds one pod");
        for claim in list(&plan["nodeClaims"]) {
            assert_eq!([&claim["nodePool"], &claim["capacityType"]], ["old", "on-demand"]);
            assert!(claim["instanceType"].as_str().unwrap().starts_with(['c', 'm', 'r']), "{claim}");
        }
        assert_mentions(&run.err, &["Provisioner old: spec.kubeletConfiguration: moves to the class nodes"]);
        assert_mentions(&run.out, &["as karpenter-convert converts them"]);
    }
}

#[test]
fn what_the_converter_refuses_is_not_planned() {
    let run = plan(PROVISIONER);
    run.assert_refused(&["in.yaml:6: Provisioner old:", "not in the input"]);
    assert!(!run.err.contains("holds no objects"), "{}", run.err);
}
