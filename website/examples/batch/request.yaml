# What Kueue creates for a Job of 3 pods that must share a zone, once it has reserved their quota.
apiVersion: v1
kind: PodTemplate
metadata:
  name: train-worker
  namespace: research
template:
  metadata:
    annotations:
      kueue.x-k8s.io/podset-required-topology: topology.kubernetes.io/zone
  spec:
    containers:
      - name: worker
        image: example.com/train
        resources:
          limits: {nvidia.com/gpu: 4}
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata:
  name: train
  namespace: research
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets:
    - {podTemplateRef: {name: train-worker}, count: 3}
