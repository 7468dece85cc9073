# Room on a node with a foreign taint is no headroom, to the verifier as to the planner.
# The only node that the pool may have joins with a taint that nothing removes. The plan that gives it back must not be dropped
# for taking the headroom away.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: headroom-on-tainted-node}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  faults: [{kind: TaintedJoin, for: 2m, rate: 1}]
  expect:
    maxEvictions: 0
    minLaunched: 2
    maxLaunched: 2
    trace: [{line: fault TaintedJoin}, {line: ScaleDown Empty}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  requirements:
  - {key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}
  limits: {nodes: 1}
  headroom: {resources: {cpu: 1}}
