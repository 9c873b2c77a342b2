{{- /*
A Job generates the credentials inside the cluster. The Secrets belong to no release, so no upgrade, rollback, sync or
uninstall can replace them, and nothing that Helm renders or records is secret.
*/ -}}
{{- $secrets := dict }}
{{- if not .Values.credentials.existingSecret }}
{{- $_ := set $secrets "berth" (include "berth.secret" .) }}
{{- end }}
{{- if and .Values.hub.enabled (not .Values.hub.existingSecret) }}
{{- $_ := set $secrets "hub" (include "berth.hubSecret" .) }}
{{- end }}

{{- define "berth.hook" }}
metadata:
  {{- include "berth.metadata" (list (first .) "credentials") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: {{ last . | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if $secrets }}
{{- $name := printf "%s-credentials" (include "berth.name" .) }}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "64Mi") }}
apiVersion: v1
kind: ServiceAccount
{{- include "berth.hook" (list . -1) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{- include "berth.hook" (list . -1) }}
rules:
  # Server-side apply names the object that it creates, so even `create` can be limited to these.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ values $secrets | sortAlpha | toJson }}
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{- include "berth.hook" (list . 0) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
{{- include "berth.hook" (list . 1) }}
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 300
  template:
    {{- include "berth.pod" (dict "root" . "component" "credentials" "user" 65532 "token" true) | nindent 4 }}
      restartPolicy: Never
      initContainers:
        - name: generate
          image: {{ include "berth.image" . }}
          command:
            - sh
            - -c
            - | {{- .Files.Get "files/generate-credentials" | trim | nindent 14 }}
          {{- include "berth.container" (list . $resources) | nindent 10 }}
          env:
            - {name: BERTH_SECRET, value: {{ get $secrets "berth" | quote }}}
            - {name: BERTH_HOSTS, value: {{ include "berth.hosts" . | quote }}}
            - {name: HUB_SECRET, value: {{ get $secrets "hub" | quote }}}
            - {name: HUB_HOSTS, value: {{ include "berth.hubHosts" . | quote }}}
            - {name: HUB_URL, value: {{ quote .Values.hub.url }}}
            - {name: HUB_INTERNAL_URL, value: "https://{{ include "berth.host" (list . "hub") }}:{{ int .Values.hub.service.port }}"}
          volumeMounts:
            - {name: work, mountPath: /work}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /existing/{{ $folder }}, readOnly: true}
            {{- end }}
      containers:
        - name: store
          image: {{ quote .Values.credentials.kubectlImage }}
          command: [kubectl, apply, --server-side, --force-conflicts, --validate=false, --filename=/work/secrets]
          {{- include "berth.container" (list . $resources) | nindent 10 }}
          env:
            - {name: HOME, value: /work}
          volumeMounts:
            - {name: work, mountPath: /work}
      volumes:
        - name: work
          emptyDir: {medium: Memory}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret: {secretName: {{ $secret }}, optional: true, defaultMode: 288} # 0440
        {{- end }}
{{- end }}
