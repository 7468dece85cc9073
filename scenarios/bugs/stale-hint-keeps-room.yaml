# A pod that could not run kept its hint, so the scheduler kept its room from a pod that every plan put there.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: stale-hint-keeps-room}
spec:
  duration: 30m
  seed: 913
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
