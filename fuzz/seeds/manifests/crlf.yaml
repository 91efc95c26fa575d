# A comment
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  containers:
    - args:
        - a
