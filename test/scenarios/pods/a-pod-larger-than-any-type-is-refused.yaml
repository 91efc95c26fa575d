expect:
  refuse: [{pods: {huge: 1}, reason: TooLarge, says: needs 900 CPUs; the largest type in pool default has 16}]
---
kind: Deployment
metadata: {name: huge}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "900"}}}]
