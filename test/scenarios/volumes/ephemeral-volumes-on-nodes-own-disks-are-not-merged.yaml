# Each node has room for one more volume, and a smaller type may have no disk.
nodes:
  - {name: a, pool: default, type: large, pods: [web]}
  - {name: b, pool: default, type: large, pods: [web]}
expect:
  keep: {a: EphemeralVolume, b: EphemeralVolume}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    volumes:
      - {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: disk}}}}
---
kind: StorageClass
metadata: {name: disk}
---
kind: CSIDriver
metadata: {name: disk.example.com}
spec: {storageCapacity: true}
---
kind: PersistentVolumeClaim
metadata: {name: a-0-scratch}
spec: {storageClassName: disk, volumeName: a}
---
kind: PersistentVolume
metadata: {name: a}
spec:
  csi: {driver: disk.example.com, volumeHandle: a}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a]}]
---
kind: CSIStorageCapacity
metadata: {name: a}
storageClassName: disk
capacity: 1Gi
nodeTopology: {matchLabels: {kubernetes.io/hostname: a}}
---
kind: PersistentVolumeClaim
metadata: {name: b-0-scratch}
spec: {storageClassName: disk, volumeName: b}
---
kind: PersistentVolume
metadata: {name: b}
spec:
  csi: {driver: disk.example.com, volumeHandle: b}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]
---
kind: CSIStorageCapacity
metadata: {name: b}
storageClassName: disk
capacity: 1Gi
nodeTopology: {matchLabels: {kubernetes.io/hostname: b}}
