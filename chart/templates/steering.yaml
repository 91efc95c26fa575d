{{- $gates := .Values.settings.featureGates | default dict }}
{{- $steers := ne (include "joiner.setting" (dict "root" $ "value" $gates.podSteering)) "false" }}
{{- $rolls := ne (include "joiner.setting" (dict "root" $ "value" $gates.rollingMoves)) "false" }}
{{- if and (or $steers $rolls) (not .Values.dryRun) }}
{{- $metadata := include "joiner.metadata" (dict "root" $ "suffix" "-steering" "namespace" false) }}
{{ include "joiner.role" (dict "root" $ "suffix" "-steering") }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
# RBAC cannot limit a patch to one field, and a pod's image can be patched.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE]}
  matchConditions:
    - name: is-joiner
      expression: {{ print "system:serviceaccount:" .Release.Namespace ":" (include "joiner.account" .) | printf "request.userInfo.username == %q" | toJson }}
  variables:
    {{- range $age, $pod := dict "old" "oldObject" "new" "object" }}
    - {name: {{ $age }}Labels, expression: "{{ $pod }}.metadata.?labels.orValue({})"}
    - {name: {{ $age }}Annotations, expression: "{{ $pod }}.metadata.?annotations.orValue({})"}
    - {name: {{ $age }}Owners, expression: "{{ $pod }}.metadata.?ownerReferences.orValue([])"}
    - {name: {{ $age }}Hash, expression: "variables.{{ $age }}Labels[?'pod-template-hash'].orValue('')"}
    - {name: {{ $age }}Detached, expression: "variables.{{ $age }}Annotations[?'joiner.sh/detached'].orValue('')"}
    {{- end }}
  validations:
    {{- /* Field by field, so that a field of a later Kubernetes is covered too. The server keeps managedFields and generation. */}}
    {{- range $part, $free := dict "spec" "['tolerations']" "metadata" "['managedFields', 'generation', 'labels', 'annotations', 'ownerReferences']" }}
    - expression: >-
        [[dyn(object.{{ $part }}), dyn(oldObject.{{ $part }})], [dyn(oldObject.{{ $part }}), dyn(object.{{ $part }})]].all(pair,
          pair[0].all(field, field in {{ $free }} || (field in pair[1] && pair[0][field] == pair[1][field])))
      message: Joiner may not make this change to a pod's {{ $part }}
      reason: Forbidden
    {{- end }}
    - expression: >-
        object.spec.?tolerations.orValue([]).all(it, it in oldObject.spec.?tolerations.orValue([]) ||
          (it.?key.orValue('') == 'joiner.sh/held-for' && it.?operator.orValue('') == 'Equal' && it.?effect.orValue('') == 'NoSchedule'))
      message: Joiner may not add any toleration but its own
      reason: Forbidden
    {{- $annotations := "['joiner.sh/detached', 'joiner.sh/pod-deletion-cost', 'controller.kubernetes.io/pod-deletion-cost']" }}
    {{- range $part, $free := dict "Labels" "['pod-template-hash']" "Annotations" $annotations }}
    - expression: >-
        [[variables.new{{ $part }}, variables.old{{ $part }}], [variables.old{{ $part }}, variables.new{{ $part }}]].all(pair,
          pair[0].all(key, key in {{ $free }} || (key in pair[1] && pair[0][key] == pair[1][key])))
      message: Joiner may not make this change to a pod's {{ lower $part }}
      reason: Forbidden
    {{- end }}
    {{- /* The hash moves between its label and the annotation, and only a Deployment that is no controller comes or goes. */}}
    - expression: >-
        variables.newHash == variables.oldHash
          ? variables.newDetached == variables.oldDetached && variables.newOwners == variables.oldOwners
          : (variables.newHash == '' || variables.oldHash == '') &&
            (variables.newHash == '' ? variables.newDetached : variables.oldDetached).find('"hash":"[^"]*"') ==
              '"hash":"' + variables.newHash + variables.oldHash + '"' &&
            variables.newOwners.filter(it, it.kind != 'Deployment' || has(it.controller)) ==
              variables.oldOwners.filter(it, it.kind != 'Deployment' || has(it.controller))
      message: Joiner may not change a pod's owners or pod-template-hash, but to detach it from its ReplicaSet and put it back
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ print (include "joiner.fullname" .) "-steering" | quote }}
  validationActions: [Deny]
{{- end }}
