# The drain waited for the successor of an expendable pod, for which nothing is ever bought, and was undone for
# ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: surge-of-an-expendable-pod}
spec:
  duration: 30m
  seed: 765
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
