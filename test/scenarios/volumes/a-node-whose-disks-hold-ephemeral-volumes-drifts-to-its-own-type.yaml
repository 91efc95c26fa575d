nodes:
  - {name: a, pool: default, type: large, drifted: true, pods: [web]}
expect:
  remove: [{reason: Drifted, launch: [{types: [large]}]}]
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
