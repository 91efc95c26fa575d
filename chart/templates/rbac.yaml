{{- /* Takes `root` and `suffix`; with a `namespace`, a Role in it. Its rules are to follow. */}}
{{- define "joiner.role" -}}
{{- $kind := hasKey . "namespace" | ternary "Role" "ClusterRole" }}
{{- $metadata := include "joiner.metadata" (dict "root" .root "suffix" .suffix "namespace" .namespace) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ print (include "joiner.fullname" .root) .suffix | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "joiner.account" .root | quote }}, namespace: {{ quote .root.Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
{{- end }}

{{- $isAWS := eq .Values.provider "aws" }}
{{- $classGroup := $isAWS | ternary "karpenter.k8s.aws" "karpenter.kwok.sh" }}
{{- $classes := $isAWS | ternary "ec2nodeclasses" "kwoknodeclasses" }}

{{- /* A shadow's values may say that Karpenter's account exists. That is not its own. */}}
{{- if or .Values.serviceAccount.create (and .Values.dryRun (ne (.Values.serviceAccount.name | toString) (include "joiner.account" .))) }}
apiVersion: v1
kind: ServiceAccount
{{ include "joiner.metadata" (dict "root" $ "name" (include "joiner.account" $) "annotations" .Values.serviceAccount.annotations) }}
automountServiceAccountToken: false
{{- end }}

{{ include "joiner.role" (dict "root" $ "suffix" "-read") }}
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
      - services
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [apps.kruise.io], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups, podgroups, priorityclasses, workloads], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers, capacityquotas, provisioningrequests], verbs: [list, watch]}
  - {apiGroups: [scheduling.run.ai, scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [kai.scheduler], resources: [topologies], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims, nodeoverlays, nodepools], verbs: [get, list, watch]}
  - {apiGroups: [joiner.sh], resources: [commitments, noderemovals], verbs: [list, watch]}
  - {apiGroups: [{{ $classGroup }}], resources: [{{ $classes }}], verbs: [get, list, watch]}
  {{- if .Values.dryRun }}
  # To find out whether it would take Joiner's claims.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [nodeclaims.karpenter.sh], verbs: [get]}
  {{- end }}

{{- if $isAWS }}
{{ include "joiner.role" (dict "root" $ "suffix" "-dns" "namespace" "kube-system") }}
rules:
  - {apiGroups: [""], resources: [services], resourceNames: [kube-dns], verbs: [get]}
{{- end }}

{{- if not .Values.dryRun }}
{{ include "joiner.role" (dict "root" $ "suffix" "-write") }}
rules:
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [create, patch, delete]}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodepools/status, nodeclaims/status, nodeoverlays/status], verbs: [patch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status, capacityquotas/status, provisioningrequests/status], verbs: [patch]}
  - {apiGroups: [joiner.sh], resources: [commitments/status], verbs: [patch]}
  - {apiGroups: [joiner.sh], resources: [noderemovals], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch, delete]}
  - {apiGroups: [""], resources: [events, pods/eviction], verbs: [create]}
  # For the pods that are left when a terminationGracePeriod runs out.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  # To notice a Karpenter that leads from another namespace.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karpenter-leader-election], verbs: [list]}
  {{- if $isAWS }}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses, ec2nodeclasses/status], verbs: [patch]}
  {{- else }}
  # A simulated machine is a Node.
  - {apiGroups: [""], resources: [nodes], verbs: [get, create]}
  {{- end }}
  {{- range .Values.additionalClusterRoleRules }}
  - {{ toJson . }}
  {{- end }}

{{ include "joiner.role" (dict "root" $ "suffix" "-lease" "namespace" .Release.Namespace) }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karpenter-leader-election], verbs: [get, update]}
  # RBAC cannot limit a creation by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
# Not Joiner's: it keeps for holders of the built-in `admin` role what Karpenter's chart gave them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "joiner.metadata" (dict "root" $ "suffix" "-admin" "namespace" false "labels" (dict "rbac.authorization.k8s.io/aggregate-to-admin" "true")) }}
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeclaims/status, nodepools, nodepools/status]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [{{ $classGroup }}], resources: [{{ $classes }}], verbs: [get, list, watch, create, patch, delete]}
{{- end }}
