# Each change to the Deployment, its ConfigMap or an override goes to a canary first, and to the rest once approved.
#
#   berth apply -f examples/staged-rollout
#   berth approve deployment/web -n shop
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
  namespace: shop
data:
  GREETING: hello
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.29
          envFrom:
            - configMapRef: {name: web}
---
apiVersion: berth.dev/v1alpha1
kind: Placement
metadata:
  name: web
  namespace: shop
spec:
  select:
    - {kind: Deployment, name: web}
  clusters:
    - {}
  rollout:
    stages:
      - name: canary
        clusters:
          - names: [member-1]
        soakSeconds: 30
        approveAfter: true
      # A stage without `clusters` takes those that no other stage has.
      - name: rest
        maxConcurrency: 50%
    rollbackAfterSeconds: 300
