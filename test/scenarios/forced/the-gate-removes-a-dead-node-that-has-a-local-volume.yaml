flags: [--feature-gates=NodeRepair=true]
nodes:
  - name: disk
    pool: default
    node: {status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: "2026-01-05T11:00:00Z"}]}}
expect:
  remove: [{nodes: [disk], reason: Unhealthy}]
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
