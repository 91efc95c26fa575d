# Every node runs these, so each extra node costs their requests too.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-shipper
  namespace: monitoring
spec:
  selector:
    matchLabels: {app: log-shipper}
  template:
    metadata:
      labels: {app: log-shipper}
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: log-shipper
          image: example.com/monitoring/log-shipper:1.0
          resources:
            requests: {cpu: 100m, memory: 200Mi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-metrics
  namespace: monitoring
spec:
  selector:
    matchLabels: {app: node-metrics}
  template:
    metadata:
      labels: {app: node-metrics}
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: node-metrics
          image: example.com/monitoring/node-metrics:1.0
          resources:
            requests: {cpu: 50m, memory: 64Mi}
