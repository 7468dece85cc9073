# A budget was a share of a pool that took in machines on order, which were cancelled in the same moment.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: budget-of-cancelled-machines}
spec:
  duration: 30m
  seed: 1124
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
