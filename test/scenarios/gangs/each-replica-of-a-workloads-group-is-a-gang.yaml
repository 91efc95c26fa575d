expect:
  launch: [{pods: {whole: 2}}]
  refuse: [{pods: {short: 1}, reason: GangTooFewMembers, says: workers/1}]
---
apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata: {name: job}
spec:
  podGroups: [{name: workers, policy: {gang: {minCount: 2}}}]
---
kind: Deployment
metadata: {name: whole}
spec:
  replicas: 2
  template:
    spec:
      workloadRef: {name: job, podGroup: workers, podGroupReplicaKey: "0"}
---
kind: Deployment
metadata: {name: short}
spec:
  replicas: 1
  template:
    spec:
      workloadRef: {name: job, podGroup: workers, podGroupReplicaKey: "1"}
