{{- $gate := include "joiner.setting" (dict "root" $ "value" (.Values.settings.featureGates).podSteering) }}
{{- if and (ne $gate "false") (not .Values.dryRun) }}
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
  validations:
    {{- /* Field by field, so that a field of a later Kubernetes is covered too. The server keeps the other two. */}}
    {{- range $part, $free := dict "spec" "['tolerations']" "metadata" "['managedFields', 'generation']" }}
    - expression: >-
        [[dyn(object.{{ $part }}), dyn(oldObject.{{ $part }})], [dyn(oldObject.{{ $part }}), dyn(object.{{ $part }})]].all(pair,
          pair[0].all(field, field in {{ $free }} || (field in pair[1] && pair[0][field] == pair[1][field])))
      message: Joiner may only add its toleration to a pod, and this changes the pod's {{ $part }}
      reason: Forbidden
    {{- end }}
    - expression: >-
        object.spec.?tolerations.orValue([]).all(it, it in oldObject.spec.?tolerations.orValue([]) ||
          (it.?key.orValue('') == 'joiner.sh/held-for' && it.?operator.orValue('') == 'Equal' && it.?effect.orValue('') == 'NoSchedule'))
      message: Joiner may only add its toleration to a pod, and this is another
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ print (include "joiner.fullname" .) "-steering" | quote }}
  validationActions: [Deny]
{{- end }}
