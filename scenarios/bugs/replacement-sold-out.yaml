# A consolidation whose replacement was sold out for good was tried again every half hour, and bought machines in vain each time.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: replacement-sold-out}
spec:
  duration: 30m
  seed: 1868
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
