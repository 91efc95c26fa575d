# The request was provisioned a minute ago and fills the node, so the node stays and the other pod needs a new one.
nodes:
  - {name: booked, pool: default}
expect:
  place: [{node: booked, pods: {train: 4}}]
  launch: [{type: small, pods: {web: 1}}]
  keep: {booked: Booked}
---
kind: Deployment
metadata: {name: web}
spec: {replicas: 1}
---
kind: PodTemplate
metadata: {name: train}
---
apiVersion: autoscaling.x-k8s.io/v1
kind: ProvisioningRequest
metadata: {name: train}
spec:
  provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  podSets: [{podTemplateRef: {name: train}, count: 4}]
status:
  conditions: [{type: Provisioned, status: "True", lastTransitionTime: "2026-01-05T11:59:00Z"}]
