{{- if and (not .Values.dryRun) (ne .Release.Namespace "kube-system") }}
# Neap's lease would otherwise queue behind its own calls, and a large launch could cost it the leadership.
# The API server has a rule like this one for the service accounts of kube-system.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ printf "%s-leader-election" .Release.Name | quote }}
  labels: {{- include "neap.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - {kind: ServiceAccount, serviceAccount: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], namespaces: [{{ .Release.Namespace | quote }}], verbs: [get, create, update]}
{{- end }}
