expect:
  launch: [{type: small, cpu: 4}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      taints: [{key: dedicated, effect: NoSchedule}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    spec:
      tolerations: [{key: dedicated, operator: Exists}]
---
kind: DaemonSet
metadata: {name: logs}
