{{- /*
The injector writes the shard pods' Deployment, because it derives it from that of Fission's executor.
This Role owns the Deployment, so the Deployment is garbage collected with it.
*/}}
{{- if and .Values.shardPods (gt (int .Values.shardPods.replicas) 0) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatcher-shards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [nswatcher-shards]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [nswatcher-shards]
    verbs: [create, patch, delete]
{{ include "nswatcher.binding" (dict "root" . "kind" "Role" "name" "nswatcher-shards" "account" "nswatcher-injector") }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nswatcher-shards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: nswatcher
      app.kubernetes.io/component: shards
{{- end }}
