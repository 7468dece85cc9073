# A group whose creation failed, and that no list shows, must not hold its place under maxGroups for long.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: vanished-group-holds-the-cap}
spec:
  catalog: ../catalogs/small.csv
  duration: 40m
  seed: 4
  cloud: {groupCreation: 1m}
  faults: [{kind: FailedGroupCreation, for: 30s}]
  expect:
    maxWaitP99: 12m
    maxEvictions: 0
    trace: [{line: ScaleUpFailed no longer lists, before: 5m}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec: {groups: {autoProvision: {maxGroups: 1}}}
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
