nodes:
  - {name: a, pool: default, pods: [job], claim: {spec: {expireAfter: 24h}}}
  - {name: b, pool: default, pods: [job], claim: {spec: {expireAfter: 24h, terminationGracePeriod: 1h}}}
expect:
  remove: [{nodes: [b], reason: Expired, launch: any, place: any}]
  keep: {a: Gang}
---
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: job}
spec:
  schedulingPolicy: {gang: {minCount: 2}}
---
kind: Deployment
metadata: {name: job}
spec:
  replicas: 0
  template:
    spec:
      schedulingGroup: {podGroupName: job}
