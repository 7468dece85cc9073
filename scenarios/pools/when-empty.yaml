# For --compare: a pool that moves no pod, and gives a node back only once it is empty.
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidation: WhenEmpty}
