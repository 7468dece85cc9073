# Headroom that expendable pods fill must not be bought again.
# They would fill the new node too, which would then count as empty and be removed, and so on for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: headroom-and-expendable-pods}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  expect:
    maxLaunched: 2
    maxEvictions: 0
    trace: [{line: bind filler}]
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: main}
spec:
  headroom: {resources: {cpu: 2}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: filler}
spec:
  replicas: 9
  selector: {matchLabels: {app: filler}}
  template:
    metadata: {labels: {app: filler}}
    spec:
      priority: -100
      containers: [{name: app, image: app, resources: {requests: {cpu: 1, memory: 1Gi}}}]
