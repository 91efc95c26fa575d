# Three workers that are of no use without each other, in one zone. This is the PodGroup of Kubernetes 1.37.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: training, namespace: research}
spec:
  schedulingPolicy:
    gang: {minCount: 3}
  schedulingConstraints:
    topology:
      - key: topology.kubernetes.io/zone
---
apiVersion: batch/v1
kind: Job
metadata: {name: training, namespace: research}
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      schedulingGroup: {podGroupName: training}
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: worker
          image: example.com/training
          resources:
            limits: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}
