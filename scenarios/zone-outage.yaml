# One zone goes dark for 25 minutes, and demand rises meanwhile. What may run elsewhere must be
# given machines elsewhere; what is spread over zones waits, as the scheduler insists.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: zone-outage}
spec:
  duration: 90m
  manifests: [workloads/shop.yaml]
  demand:
    - {workload: api, steps: [{at: 25m, replicas: 40}, {at: 60m, replicas: 20}]}
  faults:
    - {kind: ZoneOutage, at: 20m, for: 25m, zone: zone-a}
  expect: {maxEvictions: 60, maxWaitP50: 120s, maxPendingAtEnd: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [std-4, std-8, cpu-4, cpu-8, mem-4, mem-8]}]
