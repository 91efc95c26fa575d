# kube-scheduler lets a pod start a group only when no member runs anywhere, even in a zone that the pod cannot use.
nodes:
  - {name: in-b, zone: b, pods: [member]}
expect:
  refuse: [{pods: {web: 1}, reason: Affinity}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      nodeSelector: {topology.kubernetes.io/zone: a}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: web}}
---
kind: PodTemplate
metadata: {name: member}
template:
  metadata:
    labels: {app: web}
