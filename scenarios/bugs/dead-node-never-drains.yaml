# A new node died with pods on it. They never finished terminating, so each drain ran to its deadline and was
# undone, and the machine was paid for for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: dead-node-never-drains}
spec:
  duration: 30m
  seed: 1
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
