# Reported in kubernetes-sigs/karpenter#2623.
nodes:
  - name: full
    pods: [web]
    node:
      metadata: {labels: {team: a, slot: "1"}}
      spec: {taints: [{key: dedicated, effect: NoSchedule}]}
expect:
  launch: [{pool: a, labels: {slot: "1"}}]
---
kind: NodePool
metadata: {name: a}
spec:
  template:
    spec:
      requirements:
        - {key: team, operator: In, values: [a]}
        - {key: slot, operator: In, values: ["1"]}
      taints: [{key: dedicated, effect: NoSchedule}]
---
kind: NodePool
metadata: {name: b}
spec:
  template:
    spec:
      requirements:
        - {key: slot, operator: In, values: ["2", "3", "4", "5", "6", "7", "8", "9", "10"]}
---
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  template:
    spec:
      containers: [{resources: {requests: {cpu: "4"}}}]
      nodeSelector: {team: a}
      tolerations: [{key: dedicated, operator: Exists}]
      topologySpreadConstraints:
        - topologyKey: slot
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
          nodeAffinityPolicy: Honor
          nodeTaintsPolicy: Honor
