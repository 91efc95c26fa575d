# The template has shrunk from 3 CPUs, and the proxy is not in it.
types:
  - {name: tiny, cpu: 2, price: 0.5}
  - {name: small, cpu: 4, price: 1.0}
nodes:
  - {name: old, pods: [other]}
expect:
  launch: [{type: tiny, cpu: 1.5}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: PodTemplate
metadata: {name: other}
template:
  spec:
    containers: [{resources: {requests: {cpu: "500m"}}}]
---
kind: DaemonSet
metadata: {name: agent, annotations: {deprecated.daemonset.template.generation: "2"}}
spec:
  template:
    spec:
      containers: [{resources: {requests: {cpu: "200m"}}}]
---
kind: Pod
metadata:
  name: agent-old
  labels: {pod-template-generation: "1"}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: agent, controller: true}]
spec:
  nodeName: old
  containers:
    - {name: main, resources: {requests: {cpu: "3"}}}
    - {name: proxy, resources: {requests: {cpu: 300m}}}
status: {phase: Running}
