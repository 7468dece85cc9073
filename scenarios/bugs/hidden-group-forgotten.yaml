# Partial lists hid a new, empty group for two minutes. It was taken for gone, and one more was created than the cap allows.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: hidden-group-forgotten}
spec:
  duration: 30m
  seed: 227
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
