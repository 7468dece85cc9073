# A pool that has groups buys only through them. Spot is preferred until its group is full.
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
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
