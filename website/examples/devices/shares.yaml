# Eight notebooks, to each of which KAI Scheduler gives a quarter of a GPU.
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook, namespace: research}
spec:
  replicas: 8
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook, kai.scheduler/queue: research}
      annotations: {gpu-fraction: "0.25"}
    spec:
      schedulerName: kai-scheduler
      containers:
        - name: notebook
          image: example.com/notebook
          resources:
            requests: {cpu: 500m, memory: 2Gi}
