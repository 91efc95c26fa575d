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
metadata: {name: local, annotations: {joiner.sh/volumes-on-new-nodes: "true"}}
provisioner: kubernetes.io/no-provisioner
---
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: local}
