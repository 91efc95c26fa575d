%YAML 1.1
---
items:
- &base
  apiVersion: v1
  kind: Pod
  metadata: {name: "a\u00e9", name: 'b'}
  spec:
    containers:
    - args: [0x1F, 0o7, 1_0, -.5e3, ~, on, !!str 1]
      env: |+
        two

        lines
- <<: [*base]
  ? key
  : >-
    folded
kind: List
apiVersion: v1
...
