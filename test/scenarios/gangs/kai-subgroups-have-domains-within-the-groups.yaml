# The whole job needs one zone, and only zone b has the leader's type. The workers need one type as well.
types:
  - {name: small, cpu: 4, price: 1}
  - {name: twin, cpu: 4, price: 1.1}
  - {name: large, cpu: 16, price: 9, zones: [b]}
expect:
  launch:
    - {zones: [b], pods: {leader: 1}}
    - {zones: [b], types: [small], pods: {worker: 1}}
    - {zones: [b], types: [small], pods: {worker: 1}}
---
apiVersion: kai.scheduler/v1alpha1
kind: Topology
metadata: {name: site}
spec:
  levels: [{nodeLabel: topology.kubernetes.io/zone, alias: zone}, {nodeLabel: node.kubernetes.io/instance-type, alias: type}]
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: job}
spec:
  topologyConstraint: {topology: site, requiredTopologyLevel: zone}
  subGroups:
    - {name: leader, minMember: 1}
    - {name: workers, minMember: 2, topologyConstraint: {topology: site, requiredTopologyLevel: type}}
---
kind: Deployment
metadata: {name: leader}
spec:
  replicas: 1
  template:
    metadata: {annotations: {pod-group-name: job}, labels: {kai.scheduler/subgroup-name: leader}}
    spec:
      schedulerName: kai-scheduler
      containers: [{resources: {requests: {cpu: "15"}}}]
---
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  template:
    metadata: {annotations: {pod-group-name: job}, labels: {kai.scheduler/subgroup-name: workers}}
    spec:
      schedulerName: kai-scheduler
      containers: [{resources: {requests: {cpu: "3"}}}]
