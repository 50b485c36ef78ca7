{{- $agents := list . "agents" -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "selfwright.agentsNamespace" . }}
  labels:
    {{- include "selfwright.labels" $agents | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
  annotations: {helm.sh/resource-policy: keep} # It holds the workspaces.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-the-bot
  namespace: {{ include "selfwright.agentsNamespace" . }}
  labels: {{- include "selfwright.labels" $agents | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep} # Agents' pods may outlast an uninstall.
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "selfwright.labels" (list . "bot") | nindent 14 }}
      ports: [{port: {{ include "selfwright.linkPort" . }}}]
