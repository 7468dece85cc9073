# A group that Neap created must count against maxGroups while lists hide it, even if it has no machine.
# The new group is missing from every list for six minutes, so Neap gives up waiting for it. It must not create a second.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: hidden-group-forgotten}
spec:
  duration: 20m
  catalog: ../catalogs/small.csv
  cloud: {groupCreation: 1m}
  faults: [{kind: PartialLists, when: create group, for: 6m, rate: 1}]
  expect:
    maxEvictions: 0
    maxPendingAtEnd: 0
    trace: [{line: ScaleUpFailed BackedOff, before: 6m}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  groups: {autoProvision: {maxGroups: 1}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}
