{{- $workers := list . "workers" -}}
{{ include "selfwright.deployment" $workers }}
      serviceAccountName: {{ .Release.Name }}-workers
      {{- include "selfwright.waitForRedis" . | nindent 6 }}
      containers:
        - name: workers
          {{- include "selfwright.container" . | nindent 10 }}
          command: [tini, --, selfwright, worker, --queues, control]
          # The key that a worker renews for as long as it takes jobs.
          readinessProbe:
            exec:
              command:
                - /opt/selfwright/bin/python
                - -c
                - import os, redis; assert redis.from_url(os.environ["REDIS_URL"]).keys("*:worker:control")
            timeoutSeconds: 10
          env: {{- include "selfwright.environment" . | nindent 12 }}
          resources: {{ toJson .Values.workers.resources }}
          volumeMounts: {{- include "selfwright.volumeMounts" . | nindent 12 }}
      volumes:
        - {name: data, emptyDir: {}}
        {{- include "selfwright.volumes" . | nindent 8 }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-workers
  labels: {{- include "selfwright.labels" $workers | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-workers
  namespace: {{ include "selfwright.agentsNamespace" . }}
  labels: {{- include "selfwright.labels" $workers | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [create, delete, get, list]}
  # Each pod's credential, which goes when the pod does.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  # To say why a pod does not start.
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-workers
  namespace: {{ include "selfwright.agentsNamespace" . }}
  labels: {{- include "selfwright.labels" $workers | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-workers}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-workers, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-workers
  labels: {{- include "selfwright.labels" $workers | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "selfwright.labels" $workers | nindent 6 }}
  policyTypes: [Ingress] # With no rule, since nothing calls them.
