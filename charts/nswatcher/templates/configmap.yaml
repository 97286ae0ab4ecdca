# The commands find the install by this ConfigMap. Editing it changes nothing: set Helm values.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nswatcher
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
data:
  settings.json: {{ include "nswatcher.settings" . | quote }}
  injection.json: {{ include "nswatcher.injection" . | quote }}
