apiVersion: v2
name: joiner
description: A Kubernetes node autoscaler that takes Karpenter's place
type: application
version: 0.1.0
appVersion: 0.1.0
# The first with ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
annotations:
  # The default image. A release writes the published one here. A bare name would be pulled from Docker Hub.
  joiner.sh/image: ""
