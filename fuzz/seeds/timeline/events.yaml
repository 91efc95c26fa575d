at: 1m
apply:
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec: {containers: [{name: web, resources: {requests: {cpu: 250m}}}]}
---
at: 8h
patch: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 30}}
---
at: 1d2h30m
shortage: {labels: {topology.kubernetes.io/zone: a}, for: 30m}
