# After a refused cancellation a lagging list's target was believed, so the claims of delivered machines were
# dropped and more were bought, past the pool's limit.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: lagging-target-after-a-conflict}
spec:
  duration: 30m
  seed: 1780
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
