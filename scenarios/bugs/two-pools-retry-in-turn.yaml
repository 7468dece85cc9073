# Two pools each tried a sold-out replacement every half hour, for hours, as their back-offs grew too slowly.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: two-pools-retry-in-turn}
spec:
  duration: 30m
  seed: 1635
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
