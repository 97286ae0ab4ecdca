{{- if .Values.developerRoles.enabled }}
{{- $resources := list "canaryconfigs" "environments" "functions" "httptriggers" "kuberneteswatchtriggers" "messagequeuetriggers" "packages" "timetriggers" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatcher-developer-view
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [fission.io]
    resources: {{ toJson $resources }}
    verbs: [get, list, watch]
  # For `nswatcher status` and `check`, where this role is bound without view. A RoleBinding shows only its own Namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatcher-developer-edit
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [fission.io]
    resources: {{ toJson $resources }}
    verbs: [create, update, patch, delete, deletecollection]
  # The CLI of Fission 1.27 asks for a rebuild through the status subresource.
  - apiGroups: [fission.io]
    resources: [packages/status]
    verbs: [get, update, patch]
{{- end }}
