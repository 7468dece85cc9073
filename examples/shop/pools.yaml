# The general pool names no architecture and no capacity type, so it buys amd64 machines on demand.
# The batch pool opts into spot and arm64, for work that tolerates its taint.
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  limits: {nodes: 50, hourlyCost: "40"}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: batch}
spec:
  weight: 10
  requirements:
    - {key: neap.dev/capacity-type, operator: In, values: [spot]}
    - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
  taints:
    - {key: batch, effect: NoSchedule}
