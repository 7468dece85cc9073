# A crash between storing a claim and the ledger left its removal uncounted, and the hourly budget was passed.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: hourly-budget-after-a-crash}
spec:
  duration: 30m
  seed: 1130
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
