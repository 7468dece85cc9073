# A machine that a group started in the place of a failed one took the claim of a growth that was yet to happen.
# That growth then bought a machine for nobody.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: stand-in-takes-a-claim}
spec:
  duration: 30m
  seed: 18
  catalog: ../catalogs/small.csv
  random: {pools: 3, workloads: 8, faults: 10}
