nodes:
  - {name: roomy, pool: default, type: large, pods: [web]}
expect:
  remove: [{nodes: [roomy]}]
---
kind: PodTemplate
metadata: {name: web}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: 30m}
