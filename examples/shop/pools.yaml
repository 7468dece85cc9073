# Everything runs on demand, except work that tolerates the spot pool's taint.
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  requirements:
    - {key: neap.dev/capacity-type, operator: In, values: [on-demand]}
    - {key: kubernetes.io/arch, operator: In, values: [amd64]}
  limits: {nodes: 50, hourlyCost: "40"}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: batch}
spec:
  weight: 10
  requirements:
    - {key: neap.dev/capacity-type, operator: In, values: [spot]}
  taints:
    - {key: batch, effect: NoSchedule}
