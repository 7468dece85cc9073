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
            description: NodeClaimSpec is the machine that was asked for.
            properties:
              capacityType:
                type: string
              format:
                description: Format is the ClaimFormat in which the claim was written.
                format: int32
                type: integer
              group:
                type: string
              instanceType:
                type: string
              pool:
                type: string
              price:
                type: number
              zone:
                type: string
            required:
            - format
            - pool
            type: object
          status:
            description: NodeClaimStatus is how far the machine has come.
            properties:
              node:
                type: string
              phase:
                description: Phase is a step in a machine's life.
                type: string
              providerID:
                type: string
            type: object
        required:
        - spec
        - status
        type: object
    served: true
    storage: true
    subresources: {}
