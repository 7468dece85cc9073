# The scheduler stranded a pod where the plan saw room. A node was bought for it, and the same move was made again, for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moves-in-a-circle}
spec:
  duration: 30m
  seed: 594
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
