expect:
  refuse: [{pods: {web: 1}, reason: DaemonTooLarge, says: "DaemonSet default/agent requests 500 CPUs"}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      containers: [{resources: {requests: {cpu: "500"}}}]
---
kind: DaemonSet
metadata: {name: logs}
