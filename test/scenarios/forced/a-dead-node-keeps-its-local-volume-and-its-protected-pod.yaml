# The pod of the volume has gone, so its node looks empty.
nodes:
  - name: disk
    pool: default
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:00:00Z"}]}}
  - name: pinned
    pool: default
    pods: [pinned]
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:00:00Z"}]}}
  - {name: n0, pool: default, pods: [web]}
  - {name: n1, pool: default, pods: [web]}
  - {name: n2, pool: default, pods: [web]}
  - {name: n3, pool: default, pods: [web]}
  - {name: n4, pool: default, pods: [web]}
  - {name: n5, pool: default, pods: [web]}
  - {name: n6, pool: default, pods: [web]}
  - {name: n7, pool: default, pods: [web]}
expect:
  keep: {disk: LocalVolume, pinned: PodDoNotDisrupt}
---
kind: NodePool
metadata: {name: default}
spec:
  disruption:
    consolidationPolicy: WhenEmpty
    budgets:
      - {nodes: 100%}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "4"}}}]
---
kind: PodTemplate
metadata: {name: pinned}
template:
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: data}
---
kind: PersistentVolume
metadata: {name: data}
spec:
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: disks.example.com/node, operator: In, values: [disk]}]
