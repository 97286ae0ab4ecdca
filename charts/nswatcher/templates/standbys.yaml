{{- /*
The injector writes the standbys' Deployment, because it derives it from that of Fission's executor.
This Role owns the Deployment, so the Deployment is garbage collected with it.
*/}}
{{- if and .Values.standbys (gt (int .Values.standbys.replicas) 0) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatcher-standbys
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [nswatcher-standbys]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [nswatcher-standbys]
    verbs: [create, patch, delete]
{{ include "nswatcher.binding" (dict "root" . "kind" "Role" "name" "nswatcher-standbys" "account" "nswatcher-injector") }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nswatcher-standbys
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nswatcher
      app.kubernetes.io/component: standby
{{- end }}
