# A group that came back into the lists was judged by a market that lacked it, and the claims of its machines were dropped.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: listing-newer-than-the-market}
spec:
  duration: 30m
  seed: 563
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
