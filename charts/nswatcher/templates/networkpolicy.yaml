{{- /*
Fission binds a shard's port on all interfaces. A NetworkPolicy cannot deny, so these allow
every port but the shards' (20000-29999) and the gateway's (8890). Loopback is never filtered.
*/}}
{{- if .Values.networkPolicy.enabled }}
{{- range list "router" "executor" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nswatcher-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      svc: {{ . }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        # One by one, for a network plugin that ignores endPort.
        - {protocol: TCP, port: 8080}
        - {protocol: TCP, port: 8888}
        - {protocol: TCP, port: 8889}
        - {protocol: TCP, port: 8891}
        # Whatever else the pod may serve, such as a mesh's proxy.
        - {protocol: TCP, port: 1, endPort: 8887}
        - {protocol: TCP, port: 8892, endPort: 19999}
        - {protocol: TCP, port: 30000, endPort: 65535}
    {{- if eq . "executor" }}
    - ports:
        - {protocol: TCP, port: 8890}
      from:
        - podSelector:
            matchExpressions:
              - {key: svc, operator: In, values: [router, executor]}
    {{- end }}
{{- end }}
{{- end }}
