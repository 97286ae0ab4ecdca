{{- /* The router's sidecar identifies a caller of /fission-function/ by looking up the pod with its IP address. */}}
{{- if include "nswatcher.isolates" (list . "functionPaths") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatcher-callers
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
{{ include "nswatcher.binding" (dict "root" . "kind" "ClusterRole" "name" "nswatcher-callers" "account" "fission-router") }}
{{- end }}
