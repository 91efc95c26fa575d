# The old node has room, but its one disk is taken.
nodes:
  - {name: old}
expect:
  launch: [{pods: {db: 1}}]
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
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: local}
---
kind: PersistentVolume
metadata: {name: nvme, annotations: {pv.kubernetes.io/provisioned-by: local-volume-provisioner-old}}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 100Gi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [old]}]
  claimRef: {namespace: default, name: other}
