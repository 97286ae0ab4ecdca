{{- $monitoring := .Values.monitoring }}
{{- $standard := include "nswatcher.labels" . | fromYaml }}
{{- if $monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nswatcher
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $monitoring.labels $standard | toYaml | nindent 4 }}
spec:
  # Fission's pods and the injector's share no label, so they are selected by port name. Injection declares that
  # port on the Fission container, because older Prometheus versions do not discover a native sidecar's ports.
  selector: {}
  podMetricsEndpoints:
    - port: nswatcher
      interval: {{ $monitoring.podMonitor.interval | quote }}
      relabelings:
        - action: replace
          targetLabel: job
          replacement: nswatcher
{{- end }}
{{- if $monitoring.rules.enabled }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" ($monitoring.rules.runbookURL | default "docs/runbooks.md") (lower .alert)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nswatcher
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $monitoring.labels $standard | toYaml | nindent 4 }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nswatcher-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $monitoring.dashboards.labels $standard | toYaml | nindent 4 }}
  {{- with $monitoring.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data: {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
