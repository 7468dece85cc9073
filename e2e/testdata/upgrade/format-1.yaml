# What a controller of the first release leaves when it is killed in the middle of a launch and of a
# steered drain. NOW and SOON stand for the present, and for a quarter of an hour later.
# This file must never be edited: a later format gets a file of its own.
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  labels: {team: shop}
  disruption: {consolidation: WhenEmpty, budgets: [{nodes: "100%"}]}
---
apiVersion: v1
kind: Node
metadata:
  name: sim-00001
  annotations: {neap.dev/cordoned: "true", neap.dev/mark: closed}
spec: {unschedulable: true}
---
apiVersion: neap.dev/v1alpha1
kind: NodeClaim
metadata: {name: general-3s6z5zszph}
spec: {format: 1, pool: general, poolHash: 903a9b0dadfe8dcc, instanceType: large, zone: zone-a, capacityType: on-demand, price: 0.36}
status:
  phase: Draining
  since: "NOW"
  node: sim-00001
  providerID: sim:///zone-a/sim-00001
  removal: {reason: Underutilized, move: 2vu522722b, evicting: true, deadline: "SOON"}
---
apiVersion: neap.dev/v1alpha1
kind: NodeClaim
metadata: {name: general-auau4kr2rx}
spec: {format: 1, pool: general, poolHash: 903a9b0dadfe8dcc, instanceType: small, zone: zone-b, capacityType: on-demand, price: 0.1, reason: Underutilized}
status:
  phase: Ready
  since: "NOW"
  node: sim-00002
  providerID: sim:///zone-b/sim-00002
  replaces: 2vu522722b
---
apiVersion: v1
kind: Node
metadata:
  name: sim-00003
  annotations: {neap.dev/mark: discouraged}
spec:
  taints: [{key: neap.dev/discouraged, effect: PreferNoSchedule}]
---
apiVersion: neap.dev/v1alpha1
kind: NodeClaim
metadata: {name: general-k2mrd6qw5e}
spec: {format: 1, pool: general, poolHash: 903a9b0dadfe8dcc, instanceType: arm, zone: zone-c, capacityType: spot, price: 0.03}
status:
  phase: Ready
  since: "NOW"
  node: sim-00003
  providerID: sim:///zone-c/sim-00003
---
apiVersion: neap.dev/v1alpha1
kind: NodeClaim
metadata: {name: general-tzvxw2uzmz}
spec: {format: 1, pool: general, poolHash: 903a9b0dadfe8dcc, instanceType: large, zone: zone-a, capacityType: on-demand, price: 0.36}
status:
  phase: Requested
  since: "NOW"
  pods: [default/new]
  attempt:
    token: neap-qnrtqtbf6444whkrv5vc
    began: "NOW"
    request: '{"token":"neap-qnrtqtbf6444whkrv5vc","pool":{"name":"general"},"count":1,"choices":[{"machineType":"large","zone":"zone-a","capacityType":"on-demand"}],"labels":{"neap.dev/pool":"general","team":"shop"},"taints":[{"key":"neap.dev/joining","effect":"NoSchedule"}]}'
---
apiVersion: v1
kind: ConfigMap
metadata: {name: neap-ledger, namespace: kube-system}
data:
  ledger.json: '{"format":1,"term":1798525992601010,"armed":["neap-qnrtqtbf6444whkrv5vc"],"removals":[{"pool":"general","reason":"Underutilized","at":"NOW","count":1}],"moved":{"deployment/default/web":"NOW"}}'
