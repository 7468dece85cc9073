# The orchestrator, pools, groups, workloads, demand and faults are all drawn from the seed.
#
#   neap sim scenarios/chaos.yaml --seeds 1-2000
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: chaos}
spec:
  duration: 30m
  catalog: catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10, nomad: 0.25}
