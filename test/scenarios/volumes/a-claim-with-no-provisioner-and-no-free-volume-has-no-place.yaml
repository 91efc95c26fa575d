# Reported in aws/karpenter-provider-aws#2244. The one free volume is too small.
nodes:
  - {name: roomy}
expect:
  refuse: [{pods: {db: 1}, reason: Volume, says: "matches no free PersistentVolume"}]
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
metadata: {name: tiny}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Mi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [roomy]}]
