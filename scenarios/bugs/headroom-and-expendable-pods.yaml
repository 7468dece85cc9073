# Expendable pods filled the headroom, so more was bought; their node then counted as empty and was
# removed, and so on for ever.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: headroom-and-expendable-pods}
spec:
  duration: 10m
  catalog: ../catalogs/small.csv
  expect: {maxLaunched: 2}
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
