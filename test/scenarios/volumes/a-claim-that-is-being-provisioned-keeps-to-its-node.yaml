nodes:
  - {name: first}
  - {name: second}
expect:
  place: [{node: second}]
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
kind: PersistentVolumeClaim
metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: second}}
spec: {storageClassName: disk}
