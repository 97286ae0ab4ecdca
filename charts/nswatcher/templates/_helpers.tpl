{{/* The standard labels. Takes the root context. */}}
{{- define "nswatcher.labels" -}}
app.kubernetes.io/name: nswatcher
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- with .Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "nswatcher.injectorSelector" -}}
app.kubernetes.io/name: nswatcher
app.kubernetes.io/component: injector
{{- end }}

{{- define "nswatcher.image" -}}
{{- $image := .Values.image -}}
{{- with $image.registry }}{{ trimSuffix "/" . }}/{{ end }}{{ $image.repository }}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}
{{- end }}

{{/* The values that reach the sidecars, as JSON. */}}
{{- define "nswatcher.settings" -}}
{{- $settings := pick .Values "mode" "selector" "protectedNamespaces" "workers" "fissionVersion" "logLevel" "profiling" "accounts" "offboarding" "shards" "routes" "pruner" -}}
{{- $telemetry := dict -}}
{{- range $name, $value := .Values.telemetry }}{{ $_ := set $telemetry $name (toString $value) }}{{ end -}}
{{- set $settings "telemetry" $telemetry | toJson -}}
{{- end }}

{{/* All that injection depends on, as JSON. A change to it rolls Fission's pods. */}}
{{- define "nswatcher.injection" -}}
{{- dict
  "image" (include "nswatcher.image" .)
  "pullPolicy" .Values.image.pullPolicy
  "pullSecrets" .Values.imagePullSecrets
  "resources" .Values.sidecar.resources
  "settings" (include "nswatcher.settings" . | fromJson)
  | toJson -}}
{{- end }}

{{/* The pod of the injector and of the hooks, but for its account and containers. */}}
{{- define "nswatcher.pod" -}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.injector.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.injector.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with .Values.injector.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.injector.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.injector.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Their container, but for its name and arguments. It ends with env, so that a caller can add to that. */}}
{{- define "nswatcher.container" -}}
image: {{ include "nswatcher.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{- toYaml .Values.injector.resources | nindent 2 }}
securityContext: {{- toYaml .Values.injector.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: NSWATCHER_POD_NAME
    valueFrom:
      fieldRef:
        fieldPath: metadata.name
  - name: NSWATCHER_POD_UID
    valueFrom:
      fieldRef:
        fieldPath: metadata.uid
  - name: NSWATCHER_POD_NAMESPACE
    valueFrom:
      fieldRef:
        fieldPath: metadata.namespace
{{- end }}

{{/* A hook's pod must end, which a mesh's proxy may keep it from. */}}
{{- define "nswatcher.unmeshed" -}}
sidecar.istio.io/inject: "false"
linkerd.io/inject: disabled
{{- end }}

{{/* CEL: the pod in `object` turns Fission's archive pruner off. */}}
{{- define "nswatcher.prunerIsOff" -}}
object.spec.containers.exists(c, c.name == 'storagesvc' && has(c.env) && c.env.exists(e, e.name == 'PRUNE_ENABLED' && has(e.value) && e.value == 'false'))
{{- end }}

{{/* The label "svc" of each of Fission's pods that gets the sidecar. */}}
{{- define "nswatcher.injectedServices" -}}
executor,router,buildermgr,timer,kubewatcher,mqtrigger,mqtrigger-keda,canaryconfig,storagesvc
{{- end }}
