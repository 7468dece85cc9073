# A move counted on scraps of room for pods that the scheduler put into the headroom, which was then bought again, for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: pods-drawn-to-the-headroom}
spec:
  duration: 30m
  seed: 1007
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
