{{- define "selfwright.agentsNamespace" -}}
{{- $namespace := .Values.agents.namespace | default (printf "%s-agents" .Release.Name) }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "Set agents.namespace to another than the release's: the workers could read the bot's keys." }}
{{- end }}
{{- $namespace }}
{{- end }}

{{- define "selfwright.image" -}}
{{ required "Set image to Selfwright's own image, built from deploy/Dockerfile." .Values.image }}
{{- end }}

{{/* The bot also listens at the next port, the canary, which a closed pod can't reach. */}}
{{- define "selfwright.linkPort" }}7443{{ end }}
{{- define "selfwright.canaryPort" }}{{ include "selfwright.linkPort" . | add1 }}{{ end }}

{{- define "selfwright.redisSecret" -}}
{{ .Values.redis.passwordSecret | default (printf "%s-redis" .Release.Name) }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "selfwright.labels" -}}
app.kubernetes.io/name: selfwright
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* A Service's address, which Kubernetes fills in with no need for DNS. Takes the same. */}}
{{- define "selfwright.serviceHost" -}}
$({{ printf "%s-%s" (first .).Release.Name (last .) | upper | replace "-" "_" }}_SERVICE_HOST)
{{- end }}

{{/* One pod, which has ended before the next starts. Takes the same. */}}
{{- define "selfwright.deployment" -}}
{{- $root := first . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $root.Release.Name }}-{{ last . }}
  labels: {{- include "selfwright.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "selfwright.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selfwright.labels" . | nindent 8 }}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the bot's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      nodeSelector: {{ toJson $root.Values.nodeSelector }}
      tolerations: {{ toJson $root.Values.tolerations }}
      {{- with $root.Values.pullSecret }}
      imagePullSecrets: [{name: {{ quote . }}}]
      {{- end }}
{{- end }}

{{- define "selfwright.container" -}}
image: {{ include "selfwright.image" . | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Without it, a first start would fail and be tried again only after ten seconds. */}}
{{- define "selfwright.waitForRedis" -}}
{{- if not .Values.redis.urlSecret -}}
initContainers:
  - name: wait-for-redis
    {{- include "selfwright.container" . | nindent 4 }}
    command:
      - tini
      - --
      - sh
      - -c
      - until timeout 2 redis-cli -h {{ include "selfwright.serviceHost" (list . "redis") }} ping; do sleep 0.5; done
    resources: {{ toJson .Values.redis.resources }}
{{- end }}
{{- end }}

{{/* What the bot and the workers must agree on. */}}
{{- define "selfwright.environment" -}}
{{- $own := dict
  "SELFWRIGHT_HOME" (printf "/data/%s" .Release.Name)
  "SELFWRIGHT_SANDBOX" "kubernetes"
  "SELFWRIGHT_REGISTRY" (required "Set registry to where build machines push agents' images." .Values.registry)
  "SELFWRIGHT_LINK_ADDRESS" (printf "%s:%s" (include "selfwright.serviceHost" (list . "bot")) (include "selfwright.linkPort" .))
  "SELFWRIGHT_MONITOR_ADDRESS" "0.0.0.0:9464"
  "SELFWRIGHT_NAMESPACE" (include "selfwright.agentsNamespace" .)
  "SELFWRIGHT_POD_IMAGE" (include "selfwright.image" .)
  "SELFWRIGHT_PULL_SECRET" .Values.pullSecret
  "SELFWRIGHT_RUNTIME_CLASS" .Values.agents.runtimeClass
  "SELFWRIGHT_STORAGE_CLASS" .Values.agents.storageClass
  "SELFWRIGHT_TEAM_STORAGE_CLASS" .Values.agents.teamStorageClass
}}
{{- if .Values.caBundleConfigMap }}
{{- $_ := set $own "SELFWRIGHT_CA_BUNDLE" "/certificates/ca-bundle.crt" }}
{{- $_ := set $own "SSL_CERT_FILE" "/certificates/ca-bundle.crt" }}
{{- end }}
{{- range $name, $_ := .Values.settings }}
{{- if or (hasKey $own $name) (eq $name "REDIS_URL") }}
{{- fail (printf "Take %s out of settings. The chart sets it, from its other values." $name) }}
{{- end }}
{{- end }}
{{- if .Values.redis.urlSecret -}}
- name: REDIS_URL
  valueFrom: {secretKeyRef: {name: {{ quote .Values.redis.urlSecret }}, key: url}}
{{- else -}}
- name: REDIS_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ include "selfwright.redisSecret" . | quote }}, key: password}}
- name: REDIS_URL
  value: redis://:$(REDIS_PASSWORD)@{{ include "selfwright.serviceHost" (list . "redis") }}:6379
{{- end }}
{{- range $name, $value := merge $own .Values.settings }}
{{- /* Numbers go through JSON, since `quote` would write a million as 1e+06. */}}
{{- if not (or (kindIs "invalid" $value) (eq (toString $value) "")) }}
- {name: {{ quote $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
{{- end }}
{{- end }}
{{- end }}

{{- define "selfwright.volumeMounts" -}}
- {name: data, mountPath: /data}
- {name: tmp, mountPath: /tmp}
{{- if .Values.caBundleConfigMap }}
- {name: certificates, mountPath: /certificates, readOnly: true}
{{- end }}
{{- end }}

{{/* All but `data`. */}}
{{- define "selfwright.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with .Values.caBundleConfigMap }}
- {name: certificates, configMap: {name: {{ quote . }}}}
{{- end }}
{{- end }}
