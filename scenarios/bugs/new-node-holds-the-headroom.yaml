# A plan kept pods off an empty node that held headroom. The scheduler did not, and the headroom was bought again, for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: new-node-holds-the-headroom}
spec:
  duration: 30m
  seed: 3589
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
