# A new process whose first list was partial did not know of the groups created before it, and passed maxGroups.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: group-cap-after-a-crash}
spec:
  duration: 30m
  seed: 1549
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
