# A node whose removal was undone during an outage was still closed when the next took its place in the budget.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: budget-of-a-node-still-closed}
spec:
  duration: 30m
  seed: 2831
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
