apiVersion: v1
kind: Namespace
metadata:
  name: quickstart
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: quickstart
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
          ports:
            - containerPort: 80
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: berth.dev/v1alpha1
kind: Placement
metadata:
  name: web
  namespace: quickstart
spec:
  select:
    - {kind: Deployment, name: web}
  # The empty term matches every cluster. Try `- labels: {env: prod}` or `- region: [eu-west]`.
  clusters:
    - {}
