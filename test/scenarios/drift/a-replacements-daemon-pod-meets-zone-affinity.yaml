# Reported in aws/karpenter-provider-aws#8000.
nodes:
  - {name: stale, pool: default, drifted: true, pods: [web, agent]}
expect:
  remove: [{reason: Drifted, launch: [{pods: {web: 1}}]}]
---
kind: PodTemplate
metadata: {name: web}
template:
  spec:
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: agent}}}
---
kind: DaemonSet
metadata: {name: agent}
