# A namespace and everything in it, now and later, as one workload on two clusters.
#
#   berth apply -f examples/namespace-set
apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: probes
  namespace: monitoring
data:
  interval: 30s
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prober
  namespace: monitoring
spec:
  replicas: 1
  selector:
    matchLabels: {app: prober}
  template:
    metadata:
      labels: {app: prober}
    spec:
      containers:
        - name: prober
          image: prom/blackbox-exporter:v0.27.0
---
apiVersion: berth.dev/v1alpha1
kind: ClusterPlacement
metadata:
  name: monitoring
spec:
  select:
    - {kind: Namespace, name: monitoring, contents: true}
  unit: Set
  claim: Shared
  clusters:
    - {}
  pick: {max: 2}
  # An object that is deleted is always removed. These two remove copies that the placement merely stops wanting.
  release: {deleted: Remove, deselected: Remove}
