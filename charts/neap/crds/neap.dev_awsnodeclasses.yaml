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
    shortNames:
    - neapclass
    - neapclasses
    singular: awsnodeclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.role
      name: Role
      type: string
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
            description: |-
              AWSNodeClassSpec is what goes into a launch. Instances are tagged with a digest of its JSON, so a
              field that is not set must be left out of that, and the order of the fields must not change.
            properties:
              bootstrap:
                description: |-
                  Bootstrap is how an instance joins. The default is that of the images' alias, or else AL2023
                  under Kubernetes and Nomad under Nomad.
                enum:
                - AL2023
                - AL2
                - Bottlerocket
                - Nomad
                - Custom
                type: string
              capacityReservationTypes:
                description: |-
                  CapacityReservationTypes are the kinds of reservation that CapacityReservations may pick. The
                  default is OnDemand alone, as EC2 takes back the instances of the others.
                items:
                  description: AWSReservationType is a kind of capacity reservation.
                  enum:
                  - OnDemand
                  - CapacityBlock
                  - Interruptible
                  type: string
                maxItems: 3
                type: array
              capacityReservations:
                description: CapacityReservations are offered as the capacity type
                  "reserved".
                items:
                  description: AWSSelector picks resources. A list of selectors picks
                    what any of them does.
                  properties:
                    id:
                      type: string
                    instanceMatchCriteria:
                      description: InstanceMatchCriteria narrows capacity reservations
                        to the open or the targeted ones.
                      enum:
                      - open
                      - targeted
                      type: string
                    name:
                      description: Name picks the security groups of that name in
                        the subnets' VPC. In it, * stands for any text.
                      type: string
                    owner:
                      description: Owner narrows capacity reservations to those of
                        one account.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all be there. The value "*" stands for
                        any.
                      minProperties: 1
                      type: object
                  type: object
                maxItems: 30
                type: array
                x-kubernetes-validations:
                - message: give either id, or tags or instanceMatchCriteria
                  rule: self.all(s, !has(s.name) && has(s.id) != (has(s.tags) || has(s.instanceMatchCriteria)))
              detailedMonitoring:
                description: DetailedMonitoring has CloudWatch take an instance's
                  metrics every minute, at a charge.
                type: boolean
              disks:
                description: Disks are EBS volumes, deleted with the instance. The
                  one that holds pods' storage is 20 GiB of gp3 unless it is listed.
                items:
                  description: AWSDisk is an EBS volume.
                  properties:
                    device:
                      description: Device is a name such as /dev/xvdb. The default
                        is the image's root device, or Bottlerocket's data volume.
                      type: string
                    encrypted:
                      description: Encrypted is true by default.
                      type: boolean
                    initializationRate:
                      description: InitializationRate is how fast the snapshot is
                        read in, in MiB/s.
                      format: int32
                      maximum: 300
                      minimum: 100
                      type: integer
                    iops:
                      format: int32
                      type: integer
                    kmsKeyID:
                      type: string
                    podStorage:
                      description: PodStorage says that the image or the user data
                        puts the kubelet's root directory on this disk.
                      type: boolean
                    sizeGiB:
                      description: SizeGiB is required, unless the disk takes the
                        size of its snapshot.
                      format: int32
                      minimum: 1
                      type: integer
                    snapshotID:
                      description: SnapshotID is what the disk starts with, such as
                        container images.
                      type: string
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
                  type: object
                  x-kubernetes-validations:
                  - message: give sizeGiB or snapshotID
                    rule: has(self.sizeGiB) || has(self.snapshotID)
                maxItems: 25
                type: array
              eks:
                description: EKS describes the cluster to the bootstrap. What is left
                  out is read from the EKS API.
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
                    description: Version, such as "1.34", chooses the images of an
                      alias.
                    type: string
                type: object
              imageChoice:
                description: 'ImageChoice says which image a type takes if several
                  suit it: the First in the list, by default, or the Newest.'
                enum:
                - First
                - Newest
                type: string
              images:
                description: |-
                  Images are what instances boot from. An instance type takes one that has its architecture and its
                  accelerator, and is not offered if there is none. With the bootstrap of an EKS image, the
                  default is the latest release of that image for the cluster's version.
                items:
                  description: AWSImage names machine images.
                  properties:
                    accelerator:
                      description: |-
                        Accelerator is the kind of device for which the image has drivers. An image with none serves
                        instance types that have none, and one with "any" serves every type.
                      enum:
                      - nvidia
                      - amd
                      - neuron
                      - any
                      type: string
                    alias:
                      description: |-
                        Alias stands for all variants of one release of an EKS image, for the cluster's version. It is
                        al2023, al2 or bottlerocket, then @ and latest or a release such as v20250915 or v1.46.0.
                      pattern: ^(al2023|al2|bottlerocket)@(latest|v?[0-9][0-9a-z.-]*)$
                      type: string
                    id:
                      type: string
                    name:
                      description: Name picks the newest image of that name, for each
                        architecture. In it, * stands for any text.
                      type: string
                    owner:
                      description: |-
                        Owner is an account's id, self, amazon or aws-marketplace. With a name the default is self and
                        amazon, since anyone may publish an image under any name.
                      type: string
                    ssmParameter:
                      description: SSMParameter is the name of a parameter that holds
                        an image's id. It is read again every few minutes.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags pick the newest image that has them all, for
                        each architecture. The value "*" stands for any.
                      minProperties: 1
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: give one of id, ssmParameter, alias, and name or tags
                    rule: '[has(self.id), has(self.ssmParameter), has(self.alias),
                      has(self.name) || has(self.tags)].exists_one(given, given)'
                  - message: owner goes with name or tags
                    rule: '!has(self.owner) || has(self.name) || has(self.tags)'
                maxItems: 30
                type: array
              instanceProfile:
                description: InstanceProfile is the name or the ARN of an IAM instance
                  profile.
                minLength: 1
                type: string
              instanceStore:
                description: InstanceStore set to RAID0 puts pods' storage on the
                  NVMe instance store of the types that have one.
                enum:
                - RAID0
                type: string
              kubelet:
                description: Kubelet configures a Kubernetes node.
                properties:
                  clusterDNS:
                    description: ClusterDNS are IP addresses. The default is the tenth
                      of the service range.
                    items:
                      type: string
                    type: array
                  cpuCFSQuota:
                    type: boolean
                  evictionHard:
                    additionalProperties:
                      type: string
                    description: |-
                      EvictionHard has a quantity or a percentage by signal, such as memory.available. What it
                      keeps free of memory and of nodefs is not allocatable.
                    type: object
                  evictionMaxPodGracePeriod:
                    description: EvictionMaxPodGracePeriod is in seconds.
                    format: int32
                    minimum: 0
                    type: integer
                  evictionSoft:
                    additionalProperties:
                      type: string
                    description: EvictionSoft is in the same form. Each of its signals
                      needs a grace period.
                    type: object
                  evictionSoftGracePeriod:
                    additionalProperties:
                      pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                      type: string
                    type: object
                  extra:
                    description: Extra holds any other fields of a KubeletConfiguration,
                      which the AL2023 bootstrap passes on unchecked.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  imageGCHighThresholdPercent:
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  imageGCLowThresholdPercent:
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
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
                  podsPerCore:
                    description: PodsPerCore lowers the limit on pods to this many
                      for each CPU.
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
                  ipv6:
                    description: IPv6 serves the metadata at its IPv6 address too.
                    type: boolean
                type: object
              nestedVirtualization:
                description: NestedVirtualization lets instances run virtual machines.
                  Types that cannot are not offered.
                type: boolean
              network:
                description: Network configures an instance's interfaces, and describes
                  how the VPC CNI uses them.
                properties:
                  connectionTracking:
                    description: ConnectionTracking sets the idle timeouts of the
                      interfaces. Only Nitro types are offered.
                    properties:
                      tcpEstablishedTimeout:
                        format: int32
                        maximum: 432000
                        minimum: 60
                        type: integer
                      udpStreamTimeout:
                        format: int32
                        maximum: 180
                        minimum: 60
                        type: integer
                      udpTimeout:
                        format: int32
                        maximum: 60
                        minimum: 30
                        type: integer
                    type: object
                  efa:
                    description: EFA gives the types that support it as many Elastic
                      Fabric Adapters as they take.
                    type: boolean
                  interfaces:
                    description: Interfaces lists all that an instance starts with.
                      Types that lack room for them are not offered.
                    items:
                      description: AWSInterface is a network interface. The one with
                        card 0 and device 0 is the primary, and must have addresses.
                      properties:
                        card:
                          format: int32
                          minimum: 0
                          type: integer
                        device:
                          format: int32
                          minimum: 0
                          type: integer
                        type:
                          description: Type is "interface" by default.
                          enum:
                          - interface
                          - efa
                          - efa-only
                          type: string
                      required:
                      - card
                      - device
                      type: object
                    maxItems: 150
                    type: array
                  prefixCount:
                    description: PrefixCount is how many prefixes each interface has
                      from the start.
                    format: int32
                    minimum: 0
                    type: integer
                  prefixDelegation:
                    description: PrefixDelegation says that each of an interface's
                      slots holds 16 addresses. Only Nitro types are offered.
                    type: boolean
                  reservedENIs:
                    description: |-
                      ReservedENIs is how many interfaces give no addresses to pods: one for custom networking, and
                      one for security groups for pods.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: give either efa or interfaces
                  rule: '!(has(self.efa) && self.efa && has(self.interfaces))'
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
              placementGroup:
                description: PlacementGroup is one that exists already, in which every
                  instance starts.
                properties:
                  id:
                    type: string
                  name:
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give either id or name
                  rule: has(self.id) != has(self.name)
              publicIP:
                description: PublicIP overrides the subnet's choice of whether instances
                  get a public address.
                type: boolean
              role:
                description: Role is the name of an IAM role, for which Neap keeps
                  an instance profile.
                minLength: 1
                type: string
              securityGroups:
                description: SecurityGroups are all attached to every instance.
                items:
                  description: AWSSelector picks resources. A list of selectors picks
                    what any of them does.
                  properties:
                    id:
                      type: string
                    instanceMatchCriteria:
                      description: InstanceMatchCriteria narrows capacity reservations
                        to the open or the targeted ones.
                      enum:
                      - open
                      - targeted
                      type: string
                    name:
                      description: Name picks the security groups of that name in
                        the subnets' VPC. In it, * stands for any text.
                      type: string
                    owner:
                      description: Owner narrows capacity reservations to those of
                        one account.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all be there. The value "*" stands for
                        any.
                      minProperties: 1
                      type: object
                  type: object
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give one of id, tags and name
                  rule: self.all(s, [has(s.id), has(s.tags), has(s.name)].exists_one(given,
                    given) && !has(s.owner) && !has(s.instanceMatchCriteria))
              subnets:
                description: Subnets are where instances may start. Launches are spread
                  over those of a zone by the addresses that are left.
                items:
                  description: AWSSelector picks resources. A list of selectors picks
                    what any of them does.
                  properties:
                    id:
                      type: string
                    instanceMatchCriteria:
                      description: InstanceMatchCriteria narrows capacity reservations
                        to the open or the targeted ones.
                      enum:
                      - open
                      - targeted
                      type: string
                    name:
                      description: Name picks the security groups of that name in
                        the subnets' VPC. In it, * stands for any text.
                      type: string
                    owner:
                      description: Owner narrows capacity reservations to those of
                        one account.
                      type: string
                    tags:
                      additionalProperties:
                        type: string
                      description: Tags must all be there. The value "*" stands for
                        any.
                      minProperties: 1
                      type: object
                  type: object
                maxItems: 30
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: give either id or tags
                  rule: self.all(s, has(s.id) != has(s.tags) && !has(s.name) && !has(s.owner)
                    && !has(s.instanceMatchCriteria))
              tags:
                additionalProperties:
                  type: string
                description: Tags are put on instances, their volumes and the network
                  interfaces that they start with.
                maxProperties: 40
                type: object
              userData:
                description: |-
                  UserData is a script, a cloud-config, a NodeConfig or a MIME archive of these, which goes ahead of
                  the bootstrap. For Bottlerocket it is TOML, into which the bootstrap's settings are merged.
                  With the Custom bootstrap it is all that the instance gets, and in it
                  {{neap.labels}} and {{neap.taints}} are replaced by lists in the form of the kubelet's flags, or
                  under Nomad {{neap.nomad}} by an agent's JSON configuration in base64.
                maxLength: 16384
                type: string
            required:
            - securityGroups
            - subnets
            type: object
            x-kubernetes-validations:
            - message: give either role or instanceProfile
              rule: has(self.role) != has(self.instanceProfile)
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
