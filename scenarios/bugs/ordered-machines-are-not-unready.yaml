# Six machines are on order when an empty node is checked for the last time. They must not count as unready
# nodes, which would stop the removal again and again.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: ordered-machines-are-not-unready}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  cloud: {groupDelivery: 14m}
  demand: [{workload: import, steps: [{at: 8m, replicas: 0}]}]
  expect:
    maxNodesAtEnd: 0
    maxEvictions: 0
    trace:
    - {line: ScaleDown Empty, min: 2, max: 2}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  disruption: {budgets: [{nodes: 50%}], drain: {loadBalancerDelay: 5m}}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: small}
spec: {pool: main, instanceTypes: [std-2], zones: [zone-a], max: 10, size: 2}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: large}
spec: {pool: main, instanceTypes: [std-8], zones: [zone-a], max: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: import}
spec:
  replicas: 6
  selector: {matchLabels: {app: import}}
  template:
    metadata: {labels: {app: import}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 7}}}]}
