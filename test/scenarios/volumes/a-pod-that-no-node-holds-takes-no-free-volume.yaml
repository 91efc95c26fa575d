expect:
  launch: [{zones: [b], pods: {small: 1}}]
  refuse: [{pods: {huge: 1}}]
---
kind: Deployment
metadata: {name: huge}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "500"}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: huge}}]
---
kind: Deployment
metadata: {name: small}
spec:
  replicas: 1
  template:
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: small}}]
---
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
---
kind: PersistentVolumeClaim
metadata: {name: huge}
spec: {storageClassName: local}
---
kind: PersistentVolumeClaim
metadata: {name: small}
spec: {storageClassName: local}
---
kind: PersistentVolume
metadata: {name: only}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]
