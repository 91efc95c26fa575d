nodes:
  - {name: a, pool: default, type: large, pods: [old-mode, old-mode]}
  - {name: b, pool: default, type: large, pods: [old-mode]}
  - {name: c, pool: default, type: large, pods: [new-mode]}
  - {name: d, pool: default, type: large, pods: [new-mode], drifted: true}
  - {name: e, pool: default, type: large, pods: [zonal]}
  - {name: f, pool: default, type: large, pods: [zonal]}
  - {name: g, pool: default, type: large, pods: [placed]}
expect:
  keep: {a: Gang, b: Gang, c: Gang, d: Gang, e: Gang, f: Gang, g: TopologyAssigned}
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata: {name: old-mode}
spec:
  schedulingPolicy: {gang: {minCount: 1}}
  disruptionMode: PodGroup
---
kind: Deployment
metadata: {name: old-mode}
spec:
  replicas: 0
  template:
    spec:
      schedulingGroup: {podGroupName: old-mode}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: new-mode}
spec:
  schedulingPolicy: {gang: {minCount: 1}}
  disruptionMode: {all: {}}
---
kind: Deployment
metadata: {name: new-mode}
spec:
  replicas: 0
  template:
    spec:
      schedulingGroup: {podGroupName: new-mode}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: zonal}
spec:
  schedulingPolicy: {gang: {minCount: 1}}
  schedulingConstraints: {topology: [{key: topology.kubernetes.io/zone}]}
---
kind: Deployment
metadata: {name: zonal}
spec:
  replicas: 0
  template:
    spec:
      schedulingGroup: {podGroupName: zonal}
---
kind: Deployment
metadata: {name: placed}
spec:
  replicas: 0
  template:
    metadata: {annotations: {kueue.x-k8s.io/podset-preferred-topology: rack}}
