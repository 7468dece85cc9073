# A last check counted on the room of a node that was only about to reopen, and waiting pods took it.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: room-on-a-node-still-closed}
spec:
  duration: 30m
  seed: 2342
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
