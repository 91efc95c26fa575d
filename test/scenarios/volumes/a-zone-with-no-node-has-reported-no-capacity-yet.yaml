nodes:
  - {name: roomy, zone: a}
expect:
  launch: [{zones: [b, c]}]
---
kind: Deployment
metadata: {name: db}
spec:
  replicas: 1
  template:
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
---
kind: StorageClass
metadata: {name: disk}
---
kind: CSIDriver
metadata: {name: disk.example.com}
spec: {storageCapacity: true}
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: disk}
---
kind: CSIStorageCapacity
metadata: {name: a}
storageClassName: disk
capacity: 10Mi
nodeTopology: {matchLabels: {topology.kubernetes.io/zone: a}}
