# The verifier counted room on a node with a foreign taint as headroom, and dropped the plan that removed it.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: headroom-on-tainted-node}
spec:
  duration: 30m
  seed: 238
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
