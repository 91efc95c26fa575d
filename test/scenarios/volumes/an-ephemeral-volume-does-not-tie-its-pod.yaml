# Reported in kubernetes-sigs/karpenter#2803.
types: [{name: medium, cpu: 8, price: 1.9}]
nodes:
  - {name: a, pool: default, type: medium, zone: a, pods: [web]}
  - {name: b, pool: default, type: medium, zone: b, pods: [web]}
expect:
  remove: [{nodeCount: 1, launch: [], place: [{pods: {web: 1}}]}]
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    containers: [{resources: {requests: {cpu: "3"}}}]
    volumes:
      - {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: disk}}}}
---
kind: StorageClass
metadata: {name: disk}
---
kind: PersistentVolumeClaim
metadata: {name: a-0-scratch}
spec: {storageClassName: disk, volumeName: in-a}
---
kind: PersistentVolume
metadata: {name: in-a}
spec:
  csi: {driver: disk.example.com, volumeHandle: a}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]
---
kind: PersistentVolumeClaim
metadata: {name: b-0-scratch}
spec: {storageClassName: disk, volumeName: in-b}
---
kind: PersistentVolume
metadata: {name: in-b}
spec:
  csi: {driver: disk.example.com, volumeHandle: b}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]
