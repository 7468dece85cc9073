# Two pools had read different figures for the stock of one offering. The planner took the higher, and the
# verifier dropped its plan.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: pools-disagree-on-stock}
spec:
  duration: 30m
  seed: 1406
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
