# The scheduler put evicted pods into another pool's headroom, which was bought again and consolidated again
# for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moves-fill-the-headroom}
spec:
  duration: 30m
  seed: 309
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
