# Only one type is cheaper than this node, and the pool asks for two.
nodes:
  - {name: roomy, pool: default, type: medium, pods: [web]}
expect:
  keep: {roomy: TooFewCheaperTypes}
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 2}
---
kind: PodTemplate
metadata: {name: web}
