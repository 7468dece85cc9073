# What Neap needs in the management cluster. Apply it in the namespace of the Cluster object, give
# Neap that namespace in --clusterapi-discovery, and set the subject to the identity that it uses.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: neap-clusterapi
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinesets, machinepools]
    verbs: [list, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, watch, patch, delete]
  # Machine templates report their capacity. Narrow this to your provider's kinds.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: neap-clusterapi
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: neap-clusterapi}
subjects:
  - {kind: ServiceAccount, name: neap, namespace: neap}
