# The check of closed nodes packed greedily and failed where the plan had fitted a spread pod, so the same
# replacements were bought and given back for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: second-check-ignores-plan}
spec:
  duration: 30m
  seed: 88
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
