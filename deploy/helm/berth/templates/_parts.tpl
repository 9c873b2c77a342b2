{{/* A pod's metadata and the start of its spec. Takes root, component, user, and optionally annotations and token. */}}
{{- define "berth.pod" -}}
{{- $ := .root -}}
{{- $pods := $.Values.pods -}}
{{- $component := list $ .component -}}
metadata:
  labels: {{- merge (include "berth.labels" $component | fromYaml) $pods.labels | toYaml | nindent 4 }}
  {{- with merge (dict) (.annotations | default dict) $pods.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "berth.name" $ }}{{ if .token }}-{{ .component }}{{ end }}
  automountServiceAccountToken: {{ .token | default false }}
  # The variables for a Service named berth-… would look like settings.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: {{ .user }}
    runAsGroup: {{ .user }}
    fsGroup: {{ .user }}
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  {{- with $.Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $pods.nodeSelector }}
  nodeSelector: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $pods.tolerations }}
  tolerations: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $pods.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  {{- $term := dict "topologyKey" $pods.topologyKey "labelSelector" (dict "matchLabels" (include "berth.selector" $component | fromYaml)) }}
  {{- if eq $pods.antiAffinity "required" }}
  affinity:
    podAntiAffinity:
      # Only among pods of one version, or an upgrade would need a spare node.
      requiredDuringSchedulingIgnoredDuringExecution:
        - {{ set $term "matchLabelKeys" (list "pod-template-hash") | toJson }}
  {{- else if eq $pods.antiAffinity "preferred" }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 100, podAffinityTerm: {{ toJson $term }}}
  {{- end }}
{{- end }}

{{/* What every container has. Takes (list $ RESOURCES [CAPABILITY]). */}}
{{- define "berth.container" -}}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
resources: {{ index . 1 | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
    {{- with slice . 2 }}
    add: {{ toJson . }}
    {{- end }}
{{- end }}

{{/* A source for a projected volume: some keys of a Secret. Takes (list SECRET KEYS). */}}
{{- define "berth.files" -}}
- secret:
    name: {{ first . | quote }}
    items:
      {{- range last . }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
{{- end }}

{{/* The same for one key under another name. Takes (list REFERENCE PATH). */}}
{{- define "berth.file" -}}
- secret:
    name: {{ (first .).name | quote }}
    items:
      - {key: {{ (first .).key | quote }}, path: {{ last . }}}
{{- end }}

{{- define "berth.claim" -}}
- metadata: {name: data}
  spec:
    accessModes: [ReadWriteOnce]
    {{- with .className }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: {storage: {{ quote .size }}}
{{- end }}

{{- define "berth.disruptionBudget" -}}
{{- $budget := (first .).Values.disruptionBudget -}}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ $budget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
{{- end }}
{{- end }}

{{/* A Service for users. Takes root, name, component, port (the container's name for it) and values. */}}
{{- define "berth.exposure" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list .root .name) | nindent 2 }}
  {{- with .values.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .values.type }}
  selector: {{- include "berth.selector" (list .root .component) | nindent 4 }}
  ports:
    - name: {{ .port }}
      port: {{ int .values.port }}
      targetPort: {{ .port }}
      appProtocol: tls
      {{- with .values.nodePort }}
      nodePort: {{ int . }}
      {{- end }}
{{- end }}
