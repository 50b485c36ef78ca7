{{- if not .Values.redis.urlSecret }}
{{- $redis := list . "redis" }}
{{- $service := .Values.redis.service }}
{{- if and (ne $service.type "ClusterIP") (not .Values.redis.allowFrom) }}
{{- fail "Set redis.allowFrom to the build machines' networks, or none of them is let in." }}
{{- end -}}
{{ include "selfwright.deployment" $redis }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          {{- include "selfwright.container" . | nindent 10 }}
          command: [selfwright-redis]
          startupProbe: {tcpSocket: {port: 6379}, periodSeconds: 1, failureThreshold: 120}
          livenessProbe: {tcpSocket: {port: 6379}, timeoutSeconds: 10}
          resources: {{ toJson .Values.redis.resources }}
          volumeMounts: [{name: password, mountPath: /redis, readOnly: true}]
      volumes:
        - name: password
          secret:
            secretName: {{ include "selfwright.redisSecret" . | quote }}
            items: [{key: password, path: password}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-redis
  labels: {{- include "selfwright.labels" $redis | nindent 4 }}
  annotations: {{ toJson $service.annotations }}
spec:
  selector: {{- include "selfwright.labels" $redis | nindent 4 }}
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  # It keeps the caller's address, which the policy below goes by.
  externalTrafficPolicy: Local
  {{- end }}
  ports:
    - port: 6379
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-redis
  labels: {{- include "selfwright.labels" $redis | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "selfwright.labels" $redis | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        {{- range list "bot" "workers" }}
        - podSelector:
            matchLabels: {{- include "selfwright.labels" (list $ .) | nindent 14 }}
        {{- end }}
        {{- range .Values.redis.allowFrom }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
{{- if not .Values.redis.passwordSecret }}
{{- $name := include "selfwright.redisSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "selfwright.labels" $redis | nindent 4 }}
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" (randAlphaNum 40 | b64enc) }}
{{- end }}
{{- end }}
