---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: nodeclaims.neap.dev
spec:
  group: neap.dev
  names:
    categories:
    - neap
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    shortNames:
    - neapclaim
    - neapclaims
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.instanceType
      name: Type
      type: string
    - jsonPath: .spec.zone
      name: Zone
      type: string
    - jsonPath: .spec.capacityType
      name: Capacity
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.node
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeClaim holds one machine's life, from before the cloud is called until the machine is gone.
          It has no status subresource, so that each step is stored by one write.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeClaimSpec is the machine that was asked for or, once
              the cloud has said, the one it delivered.
            properties:
              capacityType:
                type: string
              format:
                description: Format is the ClaimFormat in which the claim was written.
                format: int32
                type: integer
              found:
                description: 'Found marks a machine that Neap did not ask for: an
                  adopted node, or a member of a group.'
                type: boolean
              group:
                type: string
              instanceType:
                type: string
              labels:
                additionalProperties:
                  type: string
                description: Labels are the values that were chosen for the machine,
                  where its pool allows several.
                type: object
              pool:
                type: string
              poolHash:
                description: PoolHash digests what the pool stamped on the machine.
                  When the pool's changes, the machine has drifted.
                type: string
              price:
                type: number
              reason:
                description: Reason is why the machine was bought, if not for waiting
                  work.
                type: string
              zone:
                type: string
            required:
            - format
            - pool
            type: object
          status:
            description: NodeClaimStatus is how far the machine has come.
            properties:
              attempt:
                description: Attempt is the call to the cloud that is being made for
                  a Requested machine.
                properties:
                  atomic:
                    description: Atomic asks the group for all of the increase or
                      none.
                    type: boolean
                  began:
                    format: date-time
                    type: string
                  from:
                    description: From and To are a group's target before and after.
                    format: int32
                    type: integer
                  prepared:
                    format: byte
                    type: string
                  request:
                    description: Request is the launch request as JSON, and Prepared
                      what the provider resolved it to.
                    type: string
                  to:
                    format: int32
                    type: integer
                  token:
                    type: string
                required:
                - began
                - token
                type: object
              awaitsGroup:
                description: AwaitsGroup marks a Requested machine whose group does
                  not exist yet.
                type: boolean
              dueSince:
                description: DueSince is when the node was first found to be due for
                  replacement. A pool's terminationGracePeriod runs from then.
                format: date-time
                type: string
              gangs:
                description: Gangs stand or fall with a machine that is not ready
                  yet.
                items:
                  type: string
                type: array
              held:
                description: Held keeps a Registered node closed until its pods have
                  been steered to it.
                type: boolean
              node:
                type: string
              notice:
                description: Notice is the cloud's warning that the machine may be
                  taken away.
                properties:
                  deadline:
                    format: date-time
                    type: string
                  kind:
                    description: Kind is Interruption, Rebalance or Maintenance.
                    type: string
                required:
                - kind
                type: object
              phase:
                description: Phase is a step in a machine's life.
                type: string
              pods:
                description: Pods are the pods planned for a machine that is not ready
                  yet.
                items:
                  type: string
                type: array
              providerID:
                type: string
              removal:
                description: Removal is why and how the machine is being given back.
                properties:
                  cause:
                    description: Cause is why the removal was rolled back.
                    type: string
                  deadline:
                    description: Deadline ends the phase or, up to Replacing, the
                      wait for replacements.
                    format: date-time
                    type: string
                  delicate:
                    description: Delicate says that it depends on where the node's
                      pods land whether they are worse off, so they are steered.
                    type: boolean
                  evicted:
                    additionalProperties:
                      format: date-time
                      type: string
                    description: |-
                      Evicted has, for each workload that the drain has evicted from, when its newest pod on the
                      node was created. A later pod is a successor, and is never evicted from this node.
                    type: object
                  evicting:
                    description: Evicting stands for the phase Evicting in a claim
                      that was stored without a phase. It is read and never written.
                    type: boolean
                  move:
                    description: Move is shared by the nodes that are removed together.
                    type: string
                  needsFreeRoom:
                    description: NeedsFreeRoom says that the removal stops if the
                      node's pods would have to preempt expendable ones.
                    type: boolean
                  phase:
                    description: Phase is how far the node has come. A machine that
                      is given back with no drain has none.
                    type: string
                  reason:
                    type: string
                required:
                - reason
                type: object
              replaces:
                description: Replaces is the move for which the machine is a replacement,
                  while that move lasts.
                type: string
              returned:
                description: Returned is the UID of a pod that came back to the node
                  during a drain. It keeps the node while it runs there.
                type: string
              since:
                description: Since is when the phase began. Registered keeps that
                  of Launched, as one deadline covers both.
                format: date-time
                type: string
              windingDown:
                description: WindingDown closes a Ready node to new work until its
                  protections end.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
