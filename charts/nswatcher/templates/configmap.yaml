# The sidecars and the injector watch settings.json, and the commands use it to find the install. Change it through Helm values.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nswatcher
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
data:
  settings.json: {{ include "nswatcher.settings" . | quote }}
  injection.json: {{ include "nswatcher.injection" . | quote }}
