{{- $postgres := .Values.postgres.bundled }}
{{- if $postgres.enabled }}
{{- $component := list . "postgres" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" $component | nindent 2 }}
data:
  pg_hba.conf: |
    local all all trust
    hostssl all all all scram-sha-256
---
apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" $component | nindent 2 }}
spec:
  selector: {{- include "berth.selector" $component | nindent 4 }}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "berth.metadata" $component | nindent 2 }}
spec:
  serviceName: {{ include "berth.name" . }}-postgres
  selector:
    matchLabels: {{- include "berth.selector" $component | nindent 6 }}
  template:
    {{- include "berth.pod" (dict "root" . "component" "postgres" "user" 999) | nindent 4 }}
      containers:
        - name: postgres
          image: {{ quote $postgres.image }}
          args:
            - postgres
            - --ssl=on
            - --ssl_cert_file=/credentials/tls.crt
            - --ssl_key_file=/credentials/tls.key
            - --hba_file=/credentials/pg_hba.conf
            - --max_connections=300
          {{- include "berth.container" (list . $postgres.resources) | nindent 10 }}
          env:
            - {name: POSTGRES_USER, value: berth}
            - {name: POSTGRES_PASSWORD_FILE, value: /credentials/postgres.password}
          ports:
            - {name: postgres, containerPort: 5432}
          # Over TCP, because the server that runs briefly during the first start listens only on its socket.
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=berth]
            periodSeconds: 3
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: credentials
          projected:
            defaultMode: 288 # 0440, the most that Postgres allows a key which root owns
            sources:
              - configMap: {name: {{ include "berth.name" . }}-postgres}
              {{- include "berth.files" (list (include "berth.secret" .) (list "tls.crt" "tls.key" "postgres.password")) | nindent 14 }}
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
  volumeClaimTemplates: {{- include "berth.claim" $postgres.storage | nindent 4 }}
{{- end }}
