# A pool that has groups buys only through them. Spot is preferred until its group is full.
# Without the requirement, the spot group would grow only for pods that name the capacity type.
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  requirements: [{key: neap.dev/capacity-type, operator: In, values: [on-demand, spot]}]
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: spot-a}
spec: {pool: general, instanceTypes: [std-8], zones: [zone-a], capacityType: spot, max: 2, priority: 10}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: workers-a}
spec: {pool: general, instanceTypes: [std-8], zones: [zone-a], max: 20}
---
apiVersion: neap.dev/v1alpha1
kind: NodeGroup
metadata: {name: workers-b}
spec: {pool: general, instanceTypes: [std-8], zones: [zone-b], max: 20}
