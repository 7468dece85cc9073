# A cluster on the simulated catalog, as `kubectl get -o yaml` lists it, cut down to the fields that matter.
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: control-1
      kubernetes.io/os: linux
      node-role.kubernetes.io/control-plane: ""
      node.kubernetes.io/instance-type: std-4
      topology.kubernetes.io/zone: zone-a
    name: control-1
    uid: b7e9c805-2cbe-7a38-59e1-3328f5195414
  spec:
    taints: [{effect: NoSchedule, key: node-role.kubernetes.io/control-plane}]
  status:
    allocatable: {cpu: 3925m, ephemeral-storage: 90Gi, memory: 14100Mi, pods: "58"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: worker-1
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: std-16
      topology.kubernetes.io/zone: zone-a
    name: worker-1
    uid: fd8beb38-b0b3-b008-322e-a4ba31a713ac
  status:
    allocatable: {cpu: 15895m, ephemeral-storage: 90Gi, memory: 59000Mi, pods: "110"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: worker-2
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: std-8
      topology.kubernetes.io/zone: zone-b
    name: worker-2
    uid: 61bcd006-72be-bb55-505a-36a25c52d138
  status:
    allocatable: {cpu: 7915m, ephemeral-storage: 90Gi, memory: 28700Mi, pods: "110"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: worker-3
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: std-8
      topology.kubernetes.io/zone: zone-c
    name: worker-3
    uid: da1cdcd7-a79c-3644-605a-80347f91fcbd
  status:
    allocatable: {cpu: 7915m, ephemeral-storage: 90Gi, memory: 28700Mi, pods: "110"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: worker-4
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: std-8
      topology.kubernetes.io/zone: zone-a
    name: worker-4
    uid: 20da8af1-090f-207a-8ccf-dbbdd4f16594
  status:
    allocatable: {cpu: 7915m, ephemeral-storage: 90Gi, memory: 28700Mi, pods: "110"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: worker-5
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: mem-8
      topology.kubernetes.io/zone: zone-b
    name: worker-5
    uid: 97ce4156-8c0c-d06b-6e6f-a143a67225c3
  status:
    allocatable: {cpu: 7915m, ephemeral-storage: 90Gi, memory: 59000Mi, pods: "110"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: worker-6
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: std-4
      topology.kubernetes.io/zone: zone-c
    name: worker-6
    uid: bd5009de-9ac6-89e4-264e-a1da7924ec60
  status:
    allocatable: {cpu: 3925m, ephemeral-storage: 90Gi, memory: 14100Mi, pods: "58"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-02T09:00:00Z"
    labels:
      kubernetes.io/arch: amd64
      kubernetes.io/hostname: worker-7
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: std-4
      topology.kubernetes.io/zone: zone-a
    name: worker-7
    uid: c0664007-a5bf-07ee-63a0-835909863dba
  status:
    allocatable: {cpu: 3925m, ephemeral-storage: 90Gi, memory: 14100Mi, pods: "58"}
    conditions: [{status: "True", type: Ready}]
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-7e75f
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: 8d8512ae-e7e9-e542-2440-b8e4ba71e85b
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-1
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-a95dc
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: ee6fcfa0-f9d7-72ca-3a34-2020d2d4dad3
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-1
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-62d7d
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: c5679f84-6d3a-4305-d030-58bcf7fe02e7
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-1
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-9de2f
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: bffd3558-a4c7-a902-b72d-457e2c303937
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-1
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-3e7a4
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: f915af67-2314-a652-1e77-628f80608d01
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-1
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-236a1
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: f7e691db-d82c-9f7c-3ff5-e1e9880512ce
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-2
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-8a561
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: b5a08373-60cf-a534-df6a-2d776e315e27
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-2
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: web, pod-template-hash: 6d4b9c7f8}
    name: web-6d4b9c7f8-3cd48
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web-6d4b9c7f8}]
    uid: 5d919b56-1c7f-76c2-0ad5-cad0c9ac0d27
  spec:
    containers: [{name: web, resources: {requests: {cpu: "2", memory: 4Gi}}}]
    nodeName: worker-3
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: db}
    name: db-0
    namespace: shop
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: StatefulSet, name: db}]
    uid: 4d651f28-68b4-965a-d7a3-269628ca79ba
  spec:
    containers: [{name: db, resources: {requests: {cpu: "6", memory: 48Gi}}}]
    nodeName: worker-5
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    annotations: {karpenter.sh/do-not-disrupt: "true"}
    labels: {app: report}
    name: report-x7k2p
    namespace: shop
    ownerReferences: [{apiVersion: batch/v1, controller: true, kind: Job, name: report}]
    uid: b5a4a9ad-f059-2441-09e7-bbad48debfcd
  spec:
    containers: [{name: report, resources: {requests: {cpu: "2", memory: 6Gi}}}]
    nodeName: worker-6
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: debug}
    name: debug
    namespace: shop
    uid: ad42f669-7b03-5b75-80e4-fef93be20b4d
  spec:
    containers: [{name: debug, resources: {requests: {cpu: 100m, memory: 128Mi}}}]
    nodeName: worker-7
    nodeSelector: {kubernetes.io/arch: amd64}
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-b7e9c
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: 121b2647-77eb-084d-f8cb-854acb3cb04b
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: control-1
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-fd8be
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: f1333e1b-c99d-f73c-1b04-daaee938d30d
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: worker-1
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-61bcd
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: 66718e7b-d4fa-2656-afc9-a943704f8de4
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: worker-2
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-da1cd
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: 16caac52-990b-891d-9c7f-915e493f521a
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: worker-3
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-20da8
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: 1a00f949-4e34-1fa2-1a34-7efeabb48bec
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: worker-4
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-97ce4
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: 58cffb56-aade-4342-c987-1fd338a9d1b7
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: worker-5
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-bd500
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: 3cc3bb38-d8e9-52ef-9fa7-0d19de8bcff8
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: worker-6
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    labels: {app: logs}
    name: logs-c0664
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, controller: true, kind: DaemonSet, name: logs}]
    uid: ca0555d5-3e0c-5a10-e721-d6136983cb01
  spec:
    containers: [{name: logs, resources: {requests: {cpu: 100m, memory: 200Mi}}}]
    nodeName: worker-7
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}]
  status: {conditions: [{status: "True", type: Ready}], phase: Running}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {generation: 1, name: db, namespace: shop, uid: 32bfb186-8534-88e1-a936-82f08cf9da62}
  spec:
    minAvailable: 1
    selector: {matchLabels: {app: db}}
  status: {currentHealthy: 1, desiredHealthy: 1, disruptionsAllowed: 0, expectedPods: 1, observedGeneration: 1}
kind: List
