nodes:
  - {name: roomy, pool: default, type: large, pods: [web]}
expect:
  keep: {roomy: PodStuck}
  why: {roomy: {says: "no provisioner to make the next one"}}
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    volumes:
      - {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: local}}}}
---
kind: StorageClass
metadata: {name: local}
provisioner: kubernetes.io/no-provisioner
---
kind: PersistentVolumeClaim
metadata: {name: roomy-0-scratch}
spec: {storageClassName: local, volumeName: disk}
---
kind: PersistentVolume
metadata: {name: disk}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [roomy]}]
