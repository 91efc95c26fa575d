types:
  - {name: small, cpu: 4, price: 1, volumes: 1}
expect:
  launch: [{zones: [b], pods: {web: 4}}]
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    spec:
      volumes:
        - {name: shared, persistentVolumeClaim: {claimName: shared}}
---
kind: PersistentVolumeClaim
metadata: {name: shared}
spec: {volumeName: shared}
---
kind: PersistentVolume
metadata: {name: shared}
spec:
  csi: {driver: disk.example.com, volumeHandle: shared}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [b]}]
