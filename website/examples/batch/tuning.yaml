# Two workers for KAI Scheduler, in one zone. KAI would make the PodGroup and the annotation itself; here they are
# written out, so that the file can be planned without it.
apiVersion: kai.scheduler/v1alpha1
kind: Topology
metadata: {name: cloud}
spec:
  levels:
    - nodeLabel: topology.kubernetes.io/zone
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: tuning, namespace: research}
spec:
  queue: research
  minMember: 2
  topologyConstraint: {topology: cloud, requiredTopologyLevel: topology.kubernetes.io/zone}
---
apiVersion: batch/v1
kind: Job
metadata: {name: tuning, namespace: research}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {pod-group-name: tuning}
      labels: {kai.scheduler/queue: research}
    spec:
      schedulerName: kai-scheduler
      restartPolicy: Never
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: worker
          image: example.com/tuning
          resources:
            limits: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}
