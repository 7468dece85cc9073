# Each move stranded some pods, whose new nodes made the next move look worth it. No two were alike.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: moves-that-wander}
spec:
  duration: 30m
  seed: 1518
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
