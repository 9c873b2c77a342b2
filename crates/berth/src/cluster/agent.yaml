apiVersion: v1
kind: Namespace
metadata:
  name: berth-agent
  labels: {berth.dev/part: credentials}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-agent
  namespace: berth-agent
---
# The agent delivers objects of every kind, roles and their bindings among them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, namespace: berth-agent, name: berth-agent}
---
apiVersion: v1
kind: Secret
metadata:
  name: berth-agent-join
  namespace: berth-agent
  labels: {berth.dev/part: credentials}
stringData:
  ca.crt: $ca
  join.token: $token
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-agent
  namespace: berth-agent
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: berth-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth-agent}
      # A new join token restarts the agent.
      annotations: {berth.dev/joined-with: $hash}
    spec:
      serviceAccountName: berth-agent
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: $image
          command: [berth, serve, agent]
          env:
            - {name: BERTH_API_URL, value: $address}
            - {name: BERTH_CREDENTIALS_DIR, value: /credentials}
            - {name: BERTH_PROBE_LISTEN, value: "0.0.0.0:8080"}
            - name: BERTH_AGENT_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - name: credentials
          secret: {secretName: berth-agent-join, defaultMode: 288}
