{{- /*
The permissions that Fission's ServiceAccounts need for their sidecars and shards. The rules come from
files/contract.yaml; docs/reference/permissions.md has the reason for each.
*/}}
{{- range (.Files.Get "files/contract.yaml" | fromYaml).components }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .role }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
rules:
  {{- toYaml .rules.cluster | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .role }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ $.Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
rules:
  {{- toYaml .rules.home | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ $.Release.Namespace | quote }}
{{- if .tenantRole }}
---
# Bound inside each managed namespace by the executor's sidecar, never cluster-wide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .tenantRole }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
rules:
  {{- toYaml .rules.tenant | nindent 2 }}
{{- end }}
{{- end }}
