expect:
  launch: [{zones: [b], pods: {store: 1, job: 2}}]
---
kind: Deployment
metadata: {name: store}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {topology.kubernetes.io/zone: b}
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
  replicas: 2
  template:
    spec:
      schedulingGroup: {podGroupName: job}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: store}}}
