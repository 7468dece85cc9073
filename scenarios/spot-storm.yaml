# The cloud takes back nearly every spot machine while it has no more to sell. Work must move to
# on-demand machines, and back once the storm is over.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: spot-storm}
spec:
  duration: 90m
  manifests: [workloads/shop.yaml]
  faults:
    - {kind: SoldOut, at: 20m, for: 20m, capacityType: spot}
    - {kind: SpotLoss, at: 20m, for: 5m, rate: 0.9, delay: 2m}
    - {kind: Throttling, at: 21m, for: 3m, rate: 0.3}
  expect: {maxEvictions: 190, maxWaitP50: 2m, maxWaitP99: 5m, maxPendingAtEnd: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  requirements:
    - {key: node.kubernetes.io/instance-type, operator: In, values: [std-4, std-8, cpu-4, cpu-8, mem-4, mem-8]}
    - {key: neap.dev/capacity-type, operator: In, values: [on-demand, spot]}
  spot: {onDemandFloor: 1, minTypes: 2}
