{{- if not .Values.dryRun }}
# Once the controller is gone, this lifts whatever cordon, taint, label or finalizer it had set. The controller's
# own service account is gone by then too, so the job brings one.
{{- $name := printf "%s-uninstall" .Release.Name }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [neap.dev], resources: [nodeclaims], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [neap], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list{{ if .Values.surge }}, patch{{ end }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  annotations: {{ toJson $hook }}
{{ include "neap.binding" (dict "kind" "ClusterRole" "role" $name "account" $name "namespace" .Release.Namespace) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote $name }}
      {{- include "neap.pod" . | nindent 6 }}
      containers:
        - {{ include "neap.container" . | indent 10 | trim }}
          args: [release, --marks-only, --wait=3m, "--namespace={{ .Release.Namespace }}"]
{{- end }}
