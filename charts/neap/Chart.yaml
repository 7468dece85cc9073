apiVersion: v2
name: neap
description: A node autoscaler that buys the cheapest machines for waiting pods, and says why
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [autoscaler, nodes, cost]
