# A drifted node was drained a pod at a time under a budget whose pods were expendable. The first found no room,
# so the budget never let the second go, and the drain began again after every deadline.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: drift-over-expendable-pods}
spec:
  duration: 30m
  seed: 467
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
