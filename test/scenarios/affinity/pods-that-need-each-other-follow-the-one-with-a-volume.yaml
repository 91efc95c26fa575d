# Reported in aws/karpenter-provider-aws#8914. Either may start the group, and the node in zone a has room for one.
nodes:
  - {name: in-a, zone: a, pods: [other]}
expect:
  launch: [{zones: [c], pods: {pair: 2}}]
---
kind: Deployment
metadata: {name: a-free}
spec:
  replicas: 1
  template:
    metadata:
      labels: {app: pair}
    spec:
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: pair}}
---
kind: Deployment
metadata: {name: b-tied}
spec:
  replicas: 1
  template:
    metadata:
      labels: {app: pair}
    spec:
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: pair}}
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: data}
---
kind: PersistentVolume
metadata: {name: data}
spec:
  csi: {driver: disk.example.com, volumeHandle: data}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [c]}]
---
kind: PodTemplate
metadata: {name: other}
template:
  spec:
    containers: [{resources: {requests: {cpu: "3"}}}]
