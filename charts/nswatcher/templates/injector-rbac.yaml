{{- /* The rules come from files/contract.yaml, and docs/reference/permissions.md has the reason for each. */}}
{{- $contract := (.Files.Get "files/contract.yaml" | fromYaml).injector }}
{{- $features := list $contract.core }}
{{- if .Values.injector.webhook.enabled }}
{{- $features = append $features $contract.webhook }}
{{- if .Values.injector.rollFission }}{{ $features = append $features $contract.rolling }}{{ end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nswatcher-injector
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
{{- range $scope, $kind := dict "cluster" "ClusterRole" "home" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: nswatcher-injector
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
    app.kubernetes.io/component: injector
rules:
  {{- range $features }}
  {{- with get . $scope }}{{ toYaml . | nindent 2 }}{{ end }}
  {{- end }}
{{ include "nswatcher.binding" (dict "root" $ "kind" $kind "name" "nswatcher-injector" "account" "nswatcher-injector" "component" "injector") }}
{{- end }}
