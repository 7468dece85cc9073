# Node after node was closed for a replacement from a group that had run out.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: many-moves-one-sold-out-group}
spec:
  duration: 30m
  seed: 1448
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
