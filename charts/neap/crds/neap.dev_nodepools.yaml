---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: nodepools.neap.dev
spec:
  group: neap.dev
  names:
    categories:
    - neap
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    shortNames:
    - neappool
    - neappools
    singular: nodepool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.hourlyCost
      name: Cost/h
      type: string
    - jsonPath: .status.conditions[?(@.type=="CanGrow")].reason
      name: Growth
      type: string
    - jsonPath: .status.conditions[?(@.type=="CanShrink")].reason
      name: Removal
      type: string
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .spec.nodeClassRef.name
      name: Class
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodePool says which machines Neap may buy, and when it may give
          them back.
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
            description: NodePoolSpec is what the operator asks for. Every field is
              optional.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: Annotations are put on every Kubernetes node.
                type: object
              disruption:
                description: Disruption says when and how nodes are removed.
                properties:
                  budgets:
                    description: 'Budgets limit the rate of removals. The default
                      is one: 10% of the pool at once.'
                    items:
                      description: Budget limits removals while its window is open.
                        Where several apply, the strictest counts.
                      properties:
                        duration:
                          description: Duration is how long it stays open.
                          pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                          type: string
                        nodes:
                          anyOf:
                          - type: integer
                          - type: string
                          description: 'Nodes is how many may be on their way out
                            at once: a number, or a percentage of the pool, rounded
                            up.'
                          pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                          x-kubernetes-int-or-string: true
                        perHour:
                          anyOf:
                          - type: integer
                          - type: string
                          description: PerHour is how many removals may begin in any
                            hour, in the same form.
                          pattern: ^((100|[0-9]{1,2})%|[0-9]{1,9})$
                          x-kubernetes-int-or-string: true
                        reasons:
                          description: Reasons are the removals that it limits. The
                            default is all five.
                          items:
                            enum:
                            - Empty
                            - Underutilized
                            - Drifted
                            - Expired
                            - Retired
                            type: string
                          type: array
                        schedule:
                          description: 'Schedule is when the window opens: five cron
                            fields, or a word such as @daily.'
                          maxLength: 256
                          type: string
                          x-kubernetes-validations:
                          - message: must be five cron fields (minute 0-59, hour 0-23,
                              day 1-31, month 1-12, weekday 0-6), as in '0 9 * * mon-fri',
                              or a word such as @daily; a zone goes in timeZone
                            rule: self.matches('^ *(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|(?i:([*?]|0*[1-5]?[0-9])((-|,)([*?]|0*[1-5]?[0-9])|/0*[1-9][0-9]*)*
                              +([*?]|0*(1?[0-9]|2[0-3]))((-|,)([*?]|0*(1?[0-9]|2[0-3]))|/0*[1-9][0-9]*)*
                              +([*?]|0*([1-9]|[12][0-9]|3[01]))((-|,)([*?]|0*([1-9]|[12][0-9]|3[01]))|/0*[1-9][0-9]*)*
                              +([*?]|0*([1-9]|1[0-2])|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)((-|,)([*?]|0*([1-9]|1[0-2])|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|/0*[1-9][0-9]*)*
                              +([*?]|0*[0-6]|sun|mon|tue|wed|thu|fri|sat)((-|,)([*?]|0*[0-6]|sun|mon|tue|wed|thu|fri|sat)|/0*[1-9][0-9]*)*))
                              *$')
                          - message: a range must run upwards, and the week begins
                              on Sunday; write 22-2 as 22-23,0-2
                            rule: '!self.matches(''(?i)mon-(sun)|tue-(sun|mon)|wed-(sun|mon|tue)|thu-(sun|mon|tue|wed)|fri-(sun|mon|tue|wed|thu)|sat-(sun|mon|tue|wed|thu|fri)|feb-(jan)|mar-(jan|feb)|apr-(jan|feb|mar)|may-(jan|feb|mar|apr)|jun-(jan|feb|mar|apr|may)|jul-(jan|feb|mar|apr|may|jun)|aug-(jan|feb|mar|apr|may|jun|jul)|sep-(jan|feb|mar|apr|may|jun|jul|aug)|oct-(jan|feb|mar|apr|may|jun|jul|aug|sep)|nov-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct)|dec-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov)'')
                              && !self.matches(''(^|[ ,])(0?(1-0?[0-0]|2-0?[0-1]|3-0?[0-2]|4-0?[0-3]|5-0?[0-4]|6-0?[0-5]|7-0?[0-6]|8-0?[0-7]|9-0?[0-8])|[1-5][0-9]-0?[0-9]|[2-5][0-9]-1[0-9]|[3-5][0-9]-2[0-9]|[45][0-9]-3[0-9]|5[0-9]-4[0-9])($|[
                              ,/])'')'
                        timeZone:
                          description: TimeZone is an IANA name such as Europe/Berlin.
                            The default is UTC.
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: schedule and duration go together
                        rule: has(self.schedule) == has(self.duration)
                    maxItems: 50
                    type: array
                  consolidateAfter:
                    description: ConsolidateAfter is how long a node's pods must stay
                      the same first. The default is 1m.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                    type: string
                  consolidation:
                    description: Consolidation says which nodes are given back. The
                      default is WhenEmptyOrUnderutilized.
                    enum:
                    - WhenEmptyOrUnderutilized
                    - WhenEmpty
                    - Never
                    type: string
                  drain:
                    description: Drain says how work is moved off a node.
                    properties:
                      closeWhileProtected:
                        description: CloseWhileProtected closes a node that only annotated
                          jobs keep, so that it empties as they end.
                        type: boolean
                      deadline:
                        description: Deadline is how long a drain may take. The default
                          is 15m.
                        pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                        type: string
                      loadBalancerDelay:
                        description: |-
                          LoadBalancerDelay is how long load balancers get to stop using a Kubernetes node before its
                          daemons are evicted and its machine is terminated. The default is 30s.
                        pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                        type: string
                      onDeadline:
                        description: OnDeadline is Undo, the default, which reopens
                          the node, or Force, which stops what is left.
                        enum:
                        - Undo
                        - Force
                        type: string
                      surgeSingleReplicas:
                        description: SurgeSingleReplicas gets the new pod of a single-replica
                          Deployment ready before the old one goes.
                        type: boolean
                    type: object
                  evictionsPerDay:
                    description: EvictionsPerDay is each workload's ration of evictions
                      to save money, in any 24 hours.
                    properties:
                      loneReplica:
                        description: LoneReplica is the ration of a workload with
                          one replica, which each eviction takes down. The default
                          is 1.
                        format: int32
                        minimum: 0
                        type: integer
                      perReplica:
                        description: PerReplica, times the replicas, is the ration
                          of a workload that has several. The default is 2.
                        format: int32
                        minimum: 0
                        type: integer
                    type: object
                  expireAfter:
                    description: |-
                      ExpireAfter replaces nodes at this age, or up to a tenth earlier so that they do not all go
                      together. By default nodes do not expire.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                    type: string
                  paused:
                    description: Paused stops every removal by choice.
                    type: boolean
                  protect:
                    description: Protect says which kinds of pod keep their node.
                    properties:
                      jobs:
                        description: Jobs protects the running pods of jobs from eviction
                          to save money.
                        type: boolean
                      localStorage:
                        description: LocalStorage protects pods with a hostPath volume,
                          or an emptyDir that is not in memory.
                        type: boolean
                      systemPods:
                        description: SystemPods protects pods in kube-system that
                          no PodDisruptionBudget covers.
                        type: boolean
                    type: object
                  repair:
                    description: |-
                      Repair replaces a node that has been unhealthy for as long as the provider tolerates, in spite of
                      its protections, the budgets and a pause. It is on by default.
                    type: boolean
                  terminationGracePeriod:
                    description: |-
                      TerminationGracePeriod makes expireAfter a hard lifetime. A node that has expired or drifted, or
                      is retired, takes no new work and is kept by its protections for this long. Then it is drained
                      in spite of them. By default protections hold for ever.
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                    type: string
                type: object
              floors:
                description: Floors keep a number of nodes, always or on a schedule.
                  The highest in force counts.
                items:
                  description: Floor is a least number of nodes.
                  properties:
                    duration:
                      description: Duration is how long it stays open.
                      pattern: ^(0|([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$
                      type: string
                    nodes:
                      format: int32
                      maximum: 100000
                      minimum: 0
                      type: integer
                    schedule:
                      description: 'Schedule is when the window opens: five cron fields,
                        or a word such as @daily.'
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be five cron fields (minute 0-59, hour 0-23,
                          day 1-31, month 1-12, weekday 0-6), as in '0 9 * * mon-fri',
                          or a word such as @daily; a zone goes in timeZone
                        rule: self.matches('^ *(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|(?i:([*?]|0*[1-5]?[0-9])((-|,)([*?]|0*[1-5]?[0-9])|/0*[1-9][0-9]*)*
                          +([*?]|0*(1?[0-9]|2[0-3]))((-|,)([*?]|0*(1?[0-9]|2[0-3]))|/0*[1-9][0-9]*)*
                          +([*?]|0*([1-9]|[12][0-9]|3[01]))((-|,)([*?]|0*([1-9]|[12][0-9]|3[01]))|/0*[1-9][0-9]*)*
                          +([*?]|0*([1-9]|1[0-2])|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)((-|,)([*?]|0*([1-9]|1[0-2])|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|/0*[1-9][0-9]*)*
                          +([*?]|0*[0-6]|sun|mon|tue|wed|thu|fri|sat)((-|,)([*?]|0*[0-6]|sun|mon|tue|wed|thu|fri|sat)|/0*[1-9][0-9]*)*))
                          *$')
                      - message: a range must run upwards, and the week begins on
                          Sunday; write 22-2 as 22-23,0-2
                        rule: '!self.matches(''(?i)mon-(sun)|tue-(sun|mon)|wed-(sun|mon|tue)|thu-(sun|mon|tue|wed)|fri-(sun|mon|tue|wed|thu)|sat-(sun|mon|tue|wed|thu|fri)|feb-(jan)|mar-(jan|feb)|apr-(jan|feb|mar)|may-(jan|feb|mar|apr)|jun-(jan|feb|mar|apr|may)|jul-(jan|feb|mar|apr|may|jun)|aug-(jan|feb|mar|apr|may|jun|jul)|sep-(jan|feb|mar|apr|may|jun|jul|aug)|oct-(jan|feb|mar|apr|may|jun|jul|aug|sep)|nov-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct)|dec-(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov)'')
                          && !self.matches(''(^|[ ,])(0?(1-0?[0-0]|2-0?[0-1]|3-0?[0-2]|4-0?[0-3]|5-0?[0-4]|6-0?[0-5]|7-0?[0-6]|8-0?[0-7]|9-0?[0-8])|[1-5][0-9]-0?[0-9]|[2-5][0-9]-1[0-9]|[3-5][0-9]-2[0-9]|[45][0-9]-3[0-9]|5[0-9]-4[0-9])($|[
                          ,/])'')'
                    timeZone:
                      description: TimeZone is an IANA name such as Europe/Berlin.
                        The default is UTC.
                      type: string
                  required:
                  - nodes
                  type: object
                  x-kubernetes-validations:
                  - message: schedule and duration go together
                    rule: has(self.schedule) == has(self.duration)
                maxItems: 200
                type: array
              groups:
                description: Groups makes the pool buy through node groups.
                properties:
                  autoProvision:
                    description: AutoProvision lets Neap create groups when that is
                      the better buy.
                    properties:
                      cloneFrom:
                        description: |-
                          CloneFrom names the group whose network, identity and image new groups get: an EKS managed node group,
                          a GKE node pool, an AKS agent pool or a MachineDeployment. Only the simulated cloud does without one.
                        maxLength: 512
                        type: string
                      extraResources:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: ExtraResources are what their nodes advertise
                          beyond their machine type.
                        type: object
                      maxGroups:
                        description: MaxGroups caps their number. The default is 15.
                        format: int32
                        minimum: 1
                        type: integer
                      maxSize:
                        description: MaxSize is the maximum size of each. The default
                          is 450 with cloneFrom, and otherwise 1000.
                        format: int32
                        minimum: 1
                        type: integer
                    type: object
                  match:
                    description: |-
                      Match claims discovered groups whose whole name matches one of these regular expressions.
                      A group that names the pool itself needs no entry.
                    items:
                      type: string
                    type: array
                  priorities:
                    description: Priorities order the pool's groups. A group takes
                      the highest that matches it.
                    items:
                      description: GroupPriority gives a priority to groups by name.
                      properties:
                        match:
                          description: Match holds regular expressions for whole names.
                          items:
                            type: string
                          type: array
                        priority:
                          format: int32
                          type: integer
                      required:
                      - match
                      - priority
                      type: object
                    type: array
                type: object
              headroom:
                description: Headroom keeps room free for work that has not arrived.
                properties:
                  pods:
                    description: Pods is room for pods of given sizes.
                    items:
                      description: HeadroomPods is room for some pods of one size.
                      properties:
                        count:
                          format: int32
                          maximum: 100000
                          minimum: 1
                          type: integer
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: ResourceList is a set of (resource name, quantity)
                            pairs.
                          type: object
                      required:
                      - count
                      - requests
                      type: object
                    type: array
                  resources:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: Resources is a total that may be scattered over nodes,
                      in pieces of up to 1 CPU, 4 GiB and one device.
                    type: object
                type: object
              labels:
                additionalProperties:
                  type: string
                description: Labels are put on every node.
                type: object
              limits:
                description: Limits cap the pool, counting machines on their way in
                  or out.
                properties:
                  hourlyCost:
                    anyOf:
                    - type: integer
                    - type: string
                    description: HourlyCost caps the bill, with fees and discounts.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  nodes:
                    format: int32
                    minimum: 0
                    type: integer
                  resources:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: Resources cap the sum of what the nodes have allocatable.
                    type: object
                type: object
              nodeClassRef:
                description: NodeClassRef names the provider's document that says
                  how machines are set up.
                properties:
                  kind:
                    description: Kind is one that the provider declares, such as AWSNodeClass.
                    minLength: 1
                    type: string
                  name:
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              nomad:
                description: Nomad says which Nomad clients are the pool's, and what
                  new ones are like.
                properties:
                  attributes:
                    additionalProperties:
                      type: string
                    description: Attributes are node attributes that a new client
                      will have, such as consul.version.
                    type: object
                  class:
                    description: Class is the clients' node class. A client with none
                      has the class autoscaler-default-pool.
                    type: string
                  datacenter:
                    description: Datacenter is their datacenter.
                    type: string
                  drivers:
                    description: |-
                      Drivers are the task drivers of a new client. The default is those of the pool's clients,
                      or docker and exec until it has had one.
                    items:
                      type: string
                    type: array
                  hostNetworks:
                    description: HostNetworks are the names of its host networks.
                    items:
                      type: string
                    type: array
                  hostVolumes:
                    description: HostVolumes are the host volumes of a new client.
                    items:
                      description: NomadHostVolume is a host volume that a client
                        offers.
                      properties:
                        name:
                          minLength: 1
                          type: string
                        readOnly:
                          type: boolean
                      required:
                      - name
                      type: object
                    type: array
                  ignoreSystemJobs:
                    description: IgnoreSystemJobs leaves system jobs running when
                      a client is drained.
                    type: boolean
                  introductionToken:
                    description: |-
                      IntroductionToken gives new clients a short-lived token with which to join NodePool, for servers
                      that enforce client introduction. It needs Nomad 1.11, and puts the token in the machine's user data.
                    type: boolean
                  match:
                    description: Match is All, the default, if a client must have
                      each of the above that is set, or Any if one is enough.
                    enum:
                    - All
                    - Any
                    type: string
                  meta:
                    additionalProperties:
                      type: string
                    description: Meta is client metadata, beside the pool's labels.
                    type: object
                  mhzPerCore:
                    description: |-
                      MHzPerCore turns a catalog's cores into MHz. The default is the rate of the pool's slowest
                      client, or 2000 until it has had one.
                    format: int32
                    minimum: 1
                    type: integer
                  nodePool:
                    description: NodePool is their Nomad node pool.
                    type: string
                  purge:
                    description: Purge removes a client from Nomad once its machine
                      is gone.
                    type: boolean
                  reserved:
                    description: Reserved is what a new client keeps from jobs.
                    properties:
                      cores:
                        description: Cores is how many cores no task may reserve.
                        format: int32
                        minimum: 0
                        type: integer
                      cpu:
                        description: CPU is in MHz.
                        format: int32
                        minimum: 0
                        type: integer
                      disk:
                        description: Disk is in MiB.
                        format: int32
                        minimum: 0
                        type: integer
                      memory:
                        description: Memory is in MiB.
                        format: int32
                        minimum: 0
                        type: integer
                      ports:
                        description: Ports is a list such as "22,8500-8600".
                        type: string
                    type: object
                type: object
              overrides:
                description: Overrides correct the catalog's prices and resources.
                  For the price and for each resource, the first that matches counts.
                items:
                  description: Override corrects what the catalog says of some machines.
                  properties:
                    price:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Price takes the place of the hourly list price.
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    priceAdjustment:
                      description: PriceAdjustment changes the list price by an amount
                        or a percentage, such as +0.05 or -30%.
                      pattern: ^[-+][0-9]{0,9}\.?[0-9]{1,9}%?$
                      type: string
                    requirements:
                      description: Requirements pick the machines, by the labels that
                        their nodes would have. With none, it is for all.
                      items:
                        description: Requirement is a condition on one label of a
                          node.
                        properties:
                          key:
                            maxLength: 317
                            minLength: 1
                            type: string
                          minValues:
                            description: MinValues is how many values of the label
                              each launch lets the cloud choose among.
                            format: int32
                            maximum: 50
                            minimum: 1
                            type: integer
                          operator:
                            description: |-
                              A node selector operator is the set of operators that can be used in
                              a node selector requirement.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Gt
                            - Lt
                            type: string
                          values:
                            items:
                              maxLength: 63
                              type: string
                            maxItems: 2000
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                        x-kubernetes-validations:
                        - message: In and NotIn need at least one value
                          rule: '!(self.operator in [''In'', ''NotIn'']) || (has(self.values)
                            && self.values.size() > 0)'
                        - message: Exists and DoesNotExist take no values
                          rule: '!(self.operator in [''Exists'', ''DoesNotExist''])
                            || !has(self.values) || self.values.size() == 0'
                        - message: Gt and Lt need one whole number
                          rule: '!(self.operator in [''Gt'', ''Lt'']) || (has(self.values)
                            && self.values.size() == 1 && self.values[0].matches(''^-?[0-9]+$''))'
                        - message: minValues is more than the values listed
                          rule: self.operator != 'In' || !has(self.minValues) || !has(self.values)
                            || self.values.size() >= self.minValues
                      maxItems: 20
                      type: array
                    resources:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      description: |-
                        Resources are what the nodes advertise beyond their type, such as huge pages or slices of a GPU.
                        Neap plans with them. It is for the node class, or a device plugin, to provide them.
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: takes price or priceAdjustment, not both
                    rule: '!(has(self.price) && has(self.priceAdjustment))'
                  - message: needs price, priceAdjustment or resources
                    rule: has(self.price) || has(self.priceAdjustment) || has(self.resources)
                maxItems: 200
                type: array
              placement:
                description: Placement opts out of the care that Neap takes over where
                  pods run.
                properties:
                  gathering:
                    description: Gathering is Avoid, the default, or Allow, which
                      lets a move put all of a workload on one node or in one zone.
                    enum:
                    - Avoid
                    - Allow
                    type: string
                  softRules:
                    description: |-
                      SoftRules is Keep, the default, or Ignore. Soft rules are ScheduleAnyway spreads, preferred
                      affinities, Nomad's spread and affinity, and that a machine should hold each pod's memory limit.
                    enum:
                    - Keep
                    - Ignore
                    type: string
                  specialTypes:
                    description: |-
                      SpecialTypes is LastResort, the default, or Compete, which lets accelerators, bare metal and
                      burstable types be bought for any pod if their list price is the lowest.
                    enum:
                    - LastResort
                    - Compete
                    type: string
                type: object
              price:
                description: Price turns list prices into the real bill.
                properties:
                  discountPercent:
                    description: DiscountPercent is taken off the list price.
                    maximum: 100
                    minimum: 0
                    type: number
                  perNode:
                    anyOf:
                    - type: integer
                    - type: string
                    description: PerNode is an hourly fee for each node, such as a
                      licence.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                type: object
              replicas:
                description: Replicas makes the pool a fixed number of nodes, whatever
                  the demand.
                format: int32
                maximum: 100000
                minimum: 0
                type: integer
              requirements:
                description: |-
                  Requirements narrow the catalog by the labels that a node would have. To name kubernetes.io/arch
                  opts into other architectures than amd64, and to name neap.dev/capacity-type opts into spot.
                  One on a label that no machine has by itself gives each node whichever allowed value its pods ask for.
                items:
                  description: Requirement is a condition on one label of a node.
                  properties:
                    key:
                      maxLength: 317
                      minLength: 1
                      type: string
                    minValues:
                      description: MinValues is how many values of the label each
                        launch lets the cloud choose among.
                      format: int32
                      maximum: 50
                      minimum: 1
                      type: integer
                    operator:
                      description: |-
                        A node selector operator is the set of operators that can be used in
                        a node selector requirement.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      type: string
                    values:
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 2000
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-validations:
                  - message: In and NotIn need at least one value
                    rule: '!(self.operator in [''In'', ''NotIn'']) || (has(self.values)
                      && self.values.size() > 0)'
                  - message: Exists and DoesNotExist take no values
                    rule: '!(self.operator in [''Exists'', ''DoesNotExist'']) || !has(self.values)
                      || self.values.size() == 0'
                  - message: Gt and Lt need one whole number
                    rule: '!(self.operator in [''Gt'', ''Lt'']) || (has(self.values)
                      && self.values.size() == 1 && self.values[0].matches(''^-?[0-9]+$''))'
                  - message: minValues is more than the values listed
                    rule: self.operator != 'In' || !has(self.minValues) || !has(self.values)
                      || self.values.size() >= self.minValues
                maxItems: 100
                type: array
                x-kubernetes-validations:
                - message: a capacity type is on-demand, spot or reserved, in lower
                    case
                  rule: self.all(r, !(r.key in ['neap.dev/capacity-type', 'karpenter.sh/capacity-type'])
                    || !has(r.values) || r.values.all(v, v in ['on-demand', 'spot',
                    'reserved']))
              spot:
                description: Spot limits the harm that losing spot machines can do.
                properties:
                  maxMarketPercent:
                    description: |-
                      MaxMarketPercent is the most of the pool's spot bill that one instance type in one zone holds,
                      from ten spot nodes on and where other markets fit. The default is 15, and 100 is no cap.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  minTypes:
                    description: MinTypes spreads spot nodes over at least this many
                      instance types.
                    format: int32
                    minimum: 0
                    type: integer
                  onDemandFloor:
                    description: OnDemandFloor is how many nodes are on-demand or
                      reserved before any spot is bought.
                    format: int32
                    minimum: 0
                    type: integer
                type: object
              startupTaints:
                description: |-
                  StartupTaints are put on every node for something else to remove. Pods need not tolerate
                  them; the node is not ready until they are gone.
                items:
                  description: Taint keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      minLength: 1
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              taints:
                description: Taints are put on every node.
                items:
                  description: Taint keeps pods that do not tolerate it off a node.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      minLength: 1
                      type: string
                    value:
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
              weight:
                description: 'Weight orders pools: work goes to the heaviest that
                  can take it. Equal pools compete on price.'
                format: int32
                minimum: 0
                type: integer
            type: object
          status:
            description: NodePoolStatus is what the controller last saw.
            properties:
              conditions:
                description: Conditions are Ready, CanGrow and CanShrink.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              hourlyCost:
                type: string
              nodes:
                description: Nodes counts machines, those on their way included.
                format: int32
                type: integer
              resources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: ResourceList is a set of (resource name, quantity) pairs.
                type: object
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name is a label value, so at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
