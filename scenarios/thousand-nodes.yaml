# The services of daily-wave.yaml, many times over, on machines of up to 16 cores: 1,000 nodes or more
# at the top of the day. BenchmarkThousandNodeDay times it.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: thousand-nodes}
spec:
  duration: 24h
  manifests: [workloads/services.yaml]
  demand:
    - {workload: svc-01, wave: {min: 91, max: 624, peak: 15h45m, every: 15m}}
    - {workload: svc-02, wave: {min: 260, max: 1547, peak: 11h, every: 15m}}
    - {workload: svc-03, wave: {min: 78, max: 455, peak: 16h45m, every: 15m}}
    - {workload: svc-04, wave: {min: 104, max: 650, peak: 11h30m, every: 15m}}
    - {workload: svc-05, wave: {min: 247, max: 1508, peak: 17h, every: 15m}}
    - {workload: svc-06, wave: {min: 169, max: 1092, peak: 14h30m, every: 15m}}
    - {workload: svc-07, wave: {min: 78, max: 481, peak: 15h15m, every: 15m}}
    - {workload: svc-08, wave: {min: 52, max: 299, peak: 18h30m, every: 15m}}
    - {workload: svc-09, wave: {min: 78, max: 533, peak: 15h30m, every: 15m}}
    - {workload: svc-10, wave: {min: 65, max: 533, peak: 16h15m, every: 15m}}
    - {workload: svc-11, wave: {min: 117, max: 702, peak: 9h30m, every: 15m}}
    - {workload: svc-12, wave: {min: 39, max: 364, peak: 14h, every: 15m}}
    - {workload: svc-13, wave: {min: 78, max: 494, peak: 13h, every: 15m}}
    - {workload: svc-14, wave: {min: 169, max: 1040, peak: 12h15m, every: 15m}}
    - {workload: svc-15, wave: {min: 169, max: 1222, peak: 14h45m, every: 15m}}
    - {workload: svc-16, wave: {min: 169, max: 988, peak: 12h, every: 15m}}
    - {workload: svc-17, wave: {min: 169, max: 1014, peak: 10h45m, every: 15m}}
    - {workload: svc-18, wave: {min: 156, max: 910, peak: 18h, every: 15m}}
    - {workload: svc-19, wave: {min: 39, max: 286, peak: 11h15m, every: 15m}}
    - {workload: svc-20, wave: {min: 169, max: 1027, peak: 10h30m, every: 15m}}
    - {workload: svc-21, wave: {min: 91, max: 533, peak: 9h15m, every: 15m}}
    - {workload: svc-22, wave: {min: 156, max: 923, peak: 12h45m, every: 15m}}
    - {workload: svc-23, wave: {min: 91, max: 637, peak: 17h45m, every: 15m}}
    - {workload: svc-24, wave: {min: 52, max: 351, peak: 17h30m, every: 15m}}
    - {workload: svc-25, wave: {min: 273, max: 1768, peak: 18h45m, every: 15m}}
    - {workload: svc-26, wave: {min: 78, max: 520, peak: 18h15m, every: 15m}}
    - {workload: svc-27, wave: {min: 91, max: 533, peak: 12h30m, every: 15m}}
    - {workload: svc-28, wave: {min: 91, max: 520, peak: 9h, every: 15m}}
    - {workload: svc-29, wave: {min: 65, max: 377, peak: 11h45m, every: 15m}}
    - {workload: svc-30, wave: {min: 78, max: 572, peak: 14h15m, every: 15m}}
    - {workload: svc-31, wave: {min: 91, max: 585, peak: 17h15m, every: 15m}}
    - {workload: svc-32, wave: {min: 169, max: 1131, peak: 15h, every: 15m}}
    - {workload: svc-33, wave: {min: 104, max: 611, peak: 13h30m, every: 15m}}
    - {workload: svc-34, wave: {min: 65, max: 429, peak: 16h, every: 15m}}
    - {workload: svc-35, wave: {min: 91, max: 585, peak: 13h45m, every: 15m}}
    - {workload: svc-36, wave: {min: 65, max: 403, peak: 9h45m, every: 15m}}
    - {workload: svc-37, wave: {min: 104, max: 637, peak: 10h, every: 15m}}
    - {workload: svc-38, wave: {min: 117, max: 819, peak: 16h30m, every: 15m}}
    - {workload: svc-39, wave: {min: 117, max: 702, peak: 13h15m, every: 15m}}
    - {workload: svc-40, wave: {min: 130, max: 780, peak: 10h15m, every: 15m}}
  expect: {maxEvictions: 26000, maxPendingAtEnd: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  requirements:
    - {key: neap.dev/capacity-type, operator: In, values: [on-demand]}
    - {key: node.kubernetes.io/instance-type, operator: In, values: [std-8, std-16, cpu-8, cpu-16, mem-8, mem-16]}
