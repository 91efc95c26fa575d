nodes:
  - {name: roomy, pool: default, type: large, pods: [web]}
  - {name: drifted, pool: default, type: large, drifted: true, pods: [web]}
expect:
  keep: {roomy: EphemeralVolume, drifted: DriftBlocked}
  why: {drifted: {says: "no provisioner and no free volume"}}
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
spec: {storageClassName: local, volumeName: roomy}
---
kind: PersistentVolume
metadata: {name: roomy}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [roomy]}]
  claimRef: {namespace: default, name: roomy-0-scratch}
---
kind: PersistentVolumeClaim
metadata: {name: drifted-0-scratch}
spec: {storageClassName: local, volumeName: drifted}
---
kind: PersistentVolume
metadata: {name: drifted}
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [drifted]}]
  claimRef: {namespace: default, name: drifted-0-scratch}
