# A new leader went on with a drain that the last one had begun to undo, and did not read the node again.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: drain-resumed-unread}
spec:
  duration: 30m
  seed: 3006
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
