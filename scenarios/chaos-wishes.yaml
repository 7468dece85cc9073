# As chaos.yaml, but workloads have soft rules, memory limits and missing requests, and most pools have not opted
# into spot or into accelerators for plain pods.
#
#   neap sim scenarios/chaos-wishes.yaml --seeds 1-500
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: chaos-wishes}
spec:
  duration: 30m
  catalog: catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 4, wishes: true}
