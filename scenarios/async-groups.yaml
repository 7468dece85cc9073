# Groups are created on demand, which takes minutes. More pods arrive meanwhile, an existing group
# keeps scaling, Neap crashes midway, and one creation fails. In the end no machine or group is left.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: async-groups}
spec:
  duration: 75m
  cloud: {groupCreation: 5m}
  demand:
    - {workload: training, steps: [{at: 1m, replicas: 2}, {at: 3m, replicas: 5}, {at: 25m, replicas: 0}]}
    - {workload: web, steps: [{at: 2m, replicas: 20}, {at: 4m, replicas: 40}, {at: 60m, replicas: 0}]}
    - {workload: index, steps: [{at: 30m, replicas: 4}, {at: 60m, replicas: 0}]}
  faults:
    - {kind: SlowGroupCreation, at: 0s, for: 2m, delay: 3m}
    - {kind: Crash, at: 3m, for: 30s, rate: 0.3}
    - {kind: FailedGroupCreation, at: 30m, for: 1m}
  expect: {minLaunched: 5, maxEvictions: 0, maxPendingAtEnd: 0, maxNodesAtEnd: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: services}
spec:
  labels: {tier: services}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: services-a}
spec: {pool: services, instanceTypes: [std-8], zones: [zone-a], max: 10}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: batch}
spec:
  requirements: [{key: neap.dev/capacity-type, operator: In, values: [on-demand]}]
  labels: {tier: batch}
  groups: {autoProvision: {maxGroups: 6}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {tier: services}
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: training}
spec:
  parallelism: 0
  template:
    metadata: {labels: {app: training}}
    spec:
      nodeSelector: {tier: batch}
      restartPolicy: Never
      containers: [{name: app, image: app, resources: {requests: {cpu: 6, memory: 24Gi}, limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: index}
spec:
  parallelism: 0
  template:
    metadata: {labels: {app: index}}
    spec:
      nodeSelector: {tier: batch}
      restartPolicy: Never
      containers: [{name: app, image: app, resources: {requests: {cpu: 3, memory: 48Gi}}}]
