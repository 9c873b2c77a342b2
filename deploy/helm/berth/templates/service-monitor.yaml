{{- with .Values.telemetry.serviceMonitor }}
{{- if .enabled }}
{{- $metadata := include "berth.metadata" (list $ "services") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge $metadata (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: {{ $.Release.Name | quote }}
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
