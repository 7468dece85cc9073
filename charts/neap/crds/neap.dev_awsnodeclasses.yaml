---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: awsnodeclasses.neap.dev
spec:
  group: neap.dev
  names:
    categories:
    - neap
    kind: AWSNodeClass
    listKind: AWSNodeClassList
    plural: awsnodeclasses
    singular: awsnodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.instanceProfile
      name: Profile
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AWSNodeClass says how EC2 instances are set up. A change to it, other than to its capacity
          reservations, makes the instances that were launched from it drift.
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
            description: AWSNodeClassSpec is what goes into a launch.
            properties:
              bootstrap:
                description: Bootstrap is how an instance joins. The default is AL2023
                  under Kubernetes and Nomad under Nomad.
                enum:
                - AL2023
                - Nomad
                - Custom
                type: string
              capacityReservations:
                description: CapacityReservations are On-Demand Capacity Reservations,
                  offered as the capacity type "reserved".
                items:
                  description: AWSSelector picks resources by id or by tags. A list
                    of selectors picks what any of them does.
                  properties:
                    id:
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all be there. The value "*" stands for
                        any.
                      minProperties: 1
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: give either id or tags
                    rule: has(self.id) != has(self.tags)
                maxItems: 30
                type: array
              disks:
                description: Disks are EBS volumes, deleted with the instance. The
                  root disk is 20 GiB of gp3 unless it is listed.
                items:
                  description: AWSDisk is an EBS volume.
                  properties:
                    device:
                      description: Device is a name such as /dev/xvdb. The default
                        is the image's root device.
                      type: string
                    encrypted:
                      description: Encrypted is true by default.
                      type: boolean
                    iops:
                      format: int32
                      type: integer
                    kmsKeyID:
                      type: string
                    sizeGiB:
                      format: int32
                      minimum: 1
                      type: integer
                    throughput:
                      description: Throughput is in MiB/s.
                      format: int32
                      type: integer
                    type:
                      description: Type is gp3 by default.
                      enum:
                      - gp2
                      - gp3
                      - io1
                      - io2
                      - st1
                      - sc1
                      - standard
                      type: string
                  required:
                  - sizeGiB
                  type: object
                maxItems: 25
                type: array
              eks:
                description: EKS describes the cluster to the AL2023 bootstrap. What
                  is left out is read from the EKS API.
                properties:
                  certificateAuthority:
                    description: CertificateAuthority is in base64, as the EKS API
                      gives it.
                    type: string
                  endpoint:
                    type: string
                  name:
                    description: Name is the EKS cluster's. The default is Neap's
                      cluster name.
                    type: string
                  serviceCIDR:
                    type: string
                  version:
                    description: Version, such as "1.34", chooses the default images.
                    type: string
                type: object
              images:
                description: |-
                  Images are tried in order: an instance type takes the first that has its architecture and its
                  accelerator, and is not offered if there is none. With the AL2023 bootstrap, the default is
                  the recommended EKS images for the cluster's version.
                items:
                  description: AWSImage names a machine image.
                  properties:
                    accelerator:
                      description: |-
                        Accelerator is the kind of device for which the image has drivers. An image with none serves
                        instance types that have none.
                      enum:
                      - nvidia
                      - amd
                      - neuron
                      type: string
                    id:
                      type: string
                    ssmParameter:
                      description: SSMParameter is the name of a parameter that holds
                        an image's id. It is read again every few minutes.
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: give either id or ssmParameter
                    rule: has(self.id) != has(self.ssmParameter)
                maxItems: 30
                type: array
              instanceProfile:
                description: InstanceProfile is the name or the ARN of an IAM instance
                  profile.
                minLength: 1
                type: string
              kubelet:
                description: Kubelet changes what a Kubernetes node has allocatable.
                properties:
                  kubeReserved:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: KubeReserved replaces the image's reservation of
                      each resource that it names.
                    type: object
                  maxPods:
                    description: MaxPods replaces the limit that follows from the
                      instance type's network interfaces.
                    format: int32
                    minimum: 1
                    type: integer
                  systemReserved:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: ResourceList is a set of (resource name, quantity)
                      pairs.
                    type: object
                type: object
              metadataOptions:
                description: Metadata configures the instance metadata service.
                properties:
                  allowV1:
                    description: AllowV1 lets requests without a session token through.
                      By default only IMDSv2 is served.
                    type: boolean
                  hopLimit:
                    description: HopLimit is 1 by default, which keeps containers
                      with a network of their own from the node's credentials.
                    format: int32
                    maximum: 64
                    minimum: 1
                    type: integer
                type: object
              nomad:
                description: Nomad configures the Nomad bootstrap.
                properties:
                  configDir:
                    description: ConfigDir is the folder that the agent reads. The
                      default is /etc/nomad.d.
                    type: string
                  servers:
                    description: Servers are addresses or cloud auto-join strings,
                      for retry_join.
                    items:
                      type: string
                    type: array
                type: object
              publicIP:
                description: PublicIP overrides the subnet's choice of whether instances
                  get a public address.
                type: boolean
              securityGroups:
                description: SecurityGroups are all attached to every instance.
                items:
                  description: AWSSelector picks resources by id or by tags. A list
                    of selectors picks what any of them does.
                  properties:
                    id:
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all be there. The value "*" stands for
                        any.
                      minProperties: 1
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: give either id or tags
                    rule: has(self.id) != has(self.tags)
                maxItems: 30
                minItems: 1
                type: array
              subnets:
                description: Subnets are where instances may start. In each zone,
                  the one with the most free addresses is used.
                items:
                  description: AWSSelector picks resources by id or by tags. A list
                    of selectors picks what any of them does.
                  properties:
                    id:
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all be there. The value "*" stands for
                        any.
                      minProperties: 1
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: give either id or tags
                    rule: has(self.id) != has(self.tags)
                maxItems: 30
                minItems: 1
                type: array
              tags:
                additionalProperties:
                  type: string
                description: Tags are put on instances and their volumes.
                maxProperties: 40
                type: object
              userData:
                description: |-
                  UserData is a script, a cloud-config, a NodeConfig or a MIME archive of these, which goes ahead of
                  the bootstrap. With the Custom bootstrap it is all that the instance gets, and in it
                  {{neap.labels}} and {{neap.taints}} are replaced by lists in the form of the kubelet's flags, or
                  under Nomad {{neap.nomad}} by an agent's JSON configuration in base64.
                maxLength: 16384
                type: string
            required:
            - instanceProfile
            - securityGroups
            - subnets
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
