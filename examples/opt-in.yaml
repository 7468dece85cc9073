# A pool buys amd64 machines on demand unless it, or a pod, names these keys.
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  requirements:
    # Every image must be built for both.
    - {key: kubernetes.io/arch, operator: In, values: [amd64, arm64]}
    # Every pod must be able to lose its node at two minutes' notice.
    - {key: neap.dev/capacity-type, operator: In, values: [on-demand, spot]}
