# A new leader did not know the size of booting machines that their pool no longer offered, and passed its limit.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: withdrawn-machine-and-limit}
spec:
  duration: 30m
  seed: 3300
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
