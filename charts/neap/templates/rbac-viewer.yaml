{{- $name := printf "%s-viewer" .Release.Name }}
# Whoever is bound to this role, by a ClusterRoleBinding, may ask Neap for its dashboard and its snapshot: the
# names, labels and sizes of all nodes and pods. It grants nothing on the API server, which has no such resource.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {{- include "neap.labels" . | nindent 4 }}
rules:
  - {apiGroups: [neap.dev], resources: [snapshots], verbs: [get]}
