{{- $bot := list . "bot" -}}
{{ include "selfwright.deployment" $bot }}
      automountServiceAccountToken: false
      {{- include "selfwright.waitForRedis" . | nindent 6 }}
      containers:
        - name: bot
          {{- include "selfwright.container" . | nindent 10 }}
          {{- if .Values.bot.paused }}
          command: [tini, --, sleep, infinity]
          {{- else }}
          command: [tini, --, selfwright, serve]
          # Not /healthz, which also fails for what a restart can't mend, such as a chat's outage.
          startupProbe:
            httpGet: {path: /metrics, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 300 # A large store takes time to migrate.
          livenessProbe:
            httpGet: {path: /metrics, port: monitor}
            periodSeconds: 20
            timeoutSeconds: 20
            failureThreshold: 6
          {{- end }}
          ports:
            - {name: link, containerPort: {{ include "selfwright.linkPort" . }}}
            - {name: canary, containerPort: {{ include "selfwright.canaryPort" . }}}
            - {name: monitor, containerPort: 9464}
          envFrom:
            - secretRef:
                name: {{ required "Set keysSecret to the name of a Secret with the model's key and the chat tokens." .Values.keysSecret | quote }}
          env: {{- include "selfwright.environment" . | nindent 12 }}
          resources: {{ toJson .Values.bot.resources }}
          volumeMounts: {{- include "selfwright.volumeMounts" . | nindent 12 }}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-bot}}
        {{- include "selfwright.volumes" . | nindent 8 }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-bot
  labels: {{- include "selfwright.labels" $bot | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .Values.bot.volume.size }}}}
  {{- with .Values.bot.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-bot
  labels: {{- include "selfwright.labels" $bot | nindent 4 }}
spec:
  selector: {{- include "selfwright.labels" $bot | nindent 4 }}
  # The bot starts pods while it is itself starting, and they must reach it.
  publishNotReadyAddresses: true
  ports:
    - {name: link, port: {{ include "selfwright.linkPort" . }}}
    - {name: canary, port: {{ include "selfwright.canaryPort" . }}}
    - {name: monitor, port: 9464}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-bot
  labels: {{- include "selfwright.labels" $bot | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "selfwright.labels" $bot | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # The canary is open on this side, so that only the agents' own policy can stop a pod.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ include "selfwright.agentsNamespace" . | quote }}}
        # For `doctor`, which first sees that the canary answers at all.
        - podSelector:
            matchLabels: {{- include "selfwright.labels" (list . "workers") | nindent 14 }}
      ports:
        - port: {{ include "selfwright.linkPort" . }}
        - port: {{ include "selfwright.canaryPort" . }}
    {{- with .Values.bot.monitorFrom }}
    - from: {{ toJson . }}
      ports: [{port: 9464}]
    {{- end }}
