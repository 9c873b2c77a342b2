# Required: the https:// URL of Berth's API, as pods of this cluster reach it.
address: ""

image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with `ca.crt`, and `join.token` or `agent.token`.
existingSecret: berth-agent-join

# One writes, and the others stand by.
replicas: 1
# Further settings, such as HTTPS_PROXY and NO_PROXY; `berth serve agent --help` lists the agent's own.
env: {}
resources:
  requests: {cpu: 50m, memory: 128Mi}
nodeSelector: {}
tolerations: []
