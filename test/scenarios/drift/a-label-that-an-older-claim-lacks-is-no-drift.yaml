# Reported in kubernetes-sigs/karpenter#2549. The node's type meets the new requirement.
nodes:
  - {name: old, pool: default, pods: [web]}
expect:
  keep: {old: NoCheaperFit}
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: karpenter.kwok.sh/instance-cpu, operator: Gt, values: ["2"]}
---
kind: PodTemplate
metadata: {name: web}
