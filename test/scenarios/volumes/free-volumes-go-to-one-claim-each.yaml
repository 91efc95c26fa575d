expect:
  launch: [{zones: [b], pods: {db: 1}}, {zones: [c], pods: {db: 1}}]
  refuse: [{pods: {db: 1}, reason: Volume, says: "other claims need"}]
---
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 3
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
---
kind: PersistentVolume
metadata: {name: in-b}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]
---
kind: PersistentVolume
metadata: {name: in-c}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Gi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [c]}]
