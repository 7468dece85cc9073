# A day of 40 differently shaped services that peak at different hours: 2,000 pods at the top
# and 600 at the bottom, with 90 s boots and default settings.
apiVersion: neap.dev/v1alpha1
kind: Scenario
metadata: {name: daily-wave}
spec:
  duration: 24h
  cloud: {boot: 90s}
  manifests: [workloads/services.yaml]
  demand:
    - {workload: svc-01, wave: {min: 7, peak: 15h45m}}
    - {workload: svc-02, wave: {min: 20, peak: 11h}}
    - {workload: svc-03, wave: {min: 6, peak: 16h45m}}
    - {workload: svc-04, wave: {min: 8, peak: 11h30m}}
    - {workload: svc-05, wave: {min: 19, peak: 17h}}
    - {workload: svc-06, wave: {min: 13, peak: 14h30m}}
    - {workload: svc-07, wave: {min: 6, peak: 15h15m}}
    - {workload: svc-08, wave: {min: 4, peak: 18h30m}}
    - {workload: svc-09, wave: {min: 6, peak: 15h30m}}
    - {workload: svc-10, wave: {min: 5, peak: 16h15m}}
    - {workload: svc-11, wave: {min: 9, peak: 9h30m}}
    - {workload: svc-12, wave: {min: 3, peak: 14h}}
    - {workload: svc-13, wave: {min: 6, peak: 13h}}
    - {workload: svc-14, wave: {min: 13, peak: 12h15m}}
    - {workload: svc-15, wave: {min: 13, peak: 14h45m}}
    - {workload: svc-16, wave: {min: 13, peak: 12h}}
    - {workload: svc-17, wave: {min: 13, peak: 10h45m}}
    - {workload: svc-18, wave: {min: 12, peak: 18h}}
    - {workload: svc-19, wave: {min: 3, peak: 11h15m}}
    - {workload: svc-20, wave: {min: 13, peak: 10h30m}}
    - {workload: svc-21, wave: {min: 7, peak: 9h15m}}
    - {workload: svc-22, wave: {min: 12, peak: 12h45m}}
    - {workload: svc-23, wave: {min: 7, peak: 17h45m}}
    - {workload: svc-24, wave: {min: 4, peak: 17h30m}}
    - {workload: svc-25, wave: {min: 21, peak: 18h45m}}
    - {workload: svc-26, wave: {min: 6, peak: 18h15m}}
    - {workload: svc-27, wave: {min: 7, peak: 12h30m}}
    - {workload: svc-28, wave: {min: 7, peak: 9h}}
    - {workload: svc-29, wave: {min: 5, peak: 11h45m}}
    - {workload: svc-30, wave: {min: 6, peak: 14h15m}}
    - {workload: svc-31, wave: {min: 7, peak: 17h15m}}
    - {workload: svc-32, wave: {min: 13, peak: 15h}}
    - {workload: svc-33, wave: {min: 8, peak: 13h30m}}
    - {workload: svc-34, wave: {min: 5, peak: 16h}}
    - {workload: svc-35, wave: {min: 7, peak: 13h45m}}
    - {workload: svc-36, wave: {min: 5, peak: 9h45m}}
    - {workload: svc-37, wave: {min: 8, peak: 10h}}
    - {workload: svc-38, wave: {min: 9, peak: 16h30m}}
    - {workload: svc-39, wave: {min: 9, peak: 13h15m}}
    - {workload: svc-40, wave: {min: 10, peak: 10h15m}}
  expect: {maxOverBoundPercent: 9, maxEvictions: 2600, maxWaitP99: 120s, maxPendingAtEnd: 0}
---
apiVersion: neap.dev/v1alpha1
kind: NodePool
metadata: {name: general}
