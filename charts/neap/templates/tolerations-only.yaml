{{- if not .Values.dryRun }}
{{- $name := printf "%s-tolerations-only" .Release.Name }}
# RBAC cannot narrow a patch to a field, and the right to patch a pod includes changing its image.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "neap.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: by-neap
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:%s" .Release.Namespace .Release.Name | quote }}
  validations:
    - message: Neap may only add the toleration neap.dev/earmarked to a pending pod
      expression: >-
        !has(oldObject.spec.nodeName) &&
        object.spec.?tolerations.orValue([]).all(t, t.?key.orValue("") == "neap.dev/earmarked" || t in oldObject.spec.?tolerations.orValue([])) &&
        [dyn(object.spec)].all(spec, [dyn(oldObject.spec)].all(old,
          old.all(field, field in spec) && spec.all(field, field == "tolerations" || field in old && spec[field] == old[field])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels: {{- include "neap.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
