# All three caches would fit on one node, and then no web pod could be beside one.
types:
  - {name: small, cpu: 3, price: 1}
expect:
  launch: [{pods: {cache: 1, web: 2}}, {pods: {cache: 1, web: 2}}, {pods: {cache: 1, web: 2}}]
---
kind: Deployment
metadata: {name: cache}
spec: {replicas: 3}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  template:
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}
