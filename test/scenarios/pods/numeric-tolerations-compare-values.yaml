expect:
  launch: [{pods: {modest: 1}}]
  refuse: [{pods: {demanding: 1}, reason: Taint}]
---
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      taints: [{key: sla, value: "950", effect: NoSchedule}]
---
kind: Deployment
metadata: {name: modest}
spec:
  replicas: 1
  template:
    spec:
      tolerations: [{key: sla, operator: Gt, value: "900"}]
---
kind: Deployment
metadata: {name: demanding}
spec:
  replicas: 1
  template:
    spec:
      tolerations: [{key: sla, operator: Gt, value: "950"}]
