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
{{- $settings := pick .Values "mode" "selector" "protectedNamespaces" "workers" "fissionVersion" "logLevel" "profiling" "accounts" "offboarding" "shards" "pools" "standbys" "routes" "pruner" "isolation" "isolate" "networkPolicy" -}}
{{- if ne (dig "engine" "bridge" (default dict .Values.routes)) "bridge" -}}
{{- fail "routes.engine has been removed, because the sidecar now always calls managed functions itself: delete it from your values. For a build of Fission that must route them, set mode=provision-only." -}}
{{- end -}}
{{- if gt (int (dig "replicas" 0 (default dict .Values.shardPods))) 0 -}}
{{- fail "shardPods has been removed, because one executor now serves every namespace: delete it from your values. For a quick takeover when the executor's node is lost, set standbys.replicas=1." -}}
{{- end -}}
{{- $telemetry := dict -}}
{{- range $name, $value := .Values.telemetry }}{{ $_ := set $telemetry $name (toString $value) }}{{ end -}}
{{- set $settings "telemetry" $telemetry | toJson -}}
{{- end }}

{{/*
How far an isolation feature applies: "strict", "standard", or empty if it is off. Takes the root context and the feature's name.
internal/settings/isolation.go has the same rule.
*/}}
{{- define "nswatcher.isolates" -}}
{{- $values := (first .).Values -}}
{{- $feature := get (default dict $values.isolate) (last .) -}}
{{- if kindIs "bool" $feature }}{{ ternary "strict" "" $feature }}
{{- else if ne (toString $values.isolation) "none" }}{{ $values.isolation | default "standard" }}
{{- end -}}
{{- end }}

{{/* CEL: the request is for a static namespace. Fission's chart gives kubewatcher this permission only there, and a namespace's admin cannot grant it. */}}
{{- define "nswatcher.isStatic" -}}
authorizer.serviceAccount({{ toJson .Release.Namespace }}, 'fission-kubewatcher').group('apiextensions.k8s.io').resource('customresourcedefinitions').namespace(request.namespace).check('watch').allowed()
{{- end }}

{{/* All that injection depends on, as JSON. */}}
{{- define "nswatcher.injection" -}}
{{- dict
  "image" (include "nswatcher.image" .)
  "pullPolicy" .Values.image.pullPolicy
  "pullSecrets" .Values.imagePullSecrets
  "resources" (default dict .Values.sidecar.resources)
  "componentResources" (default dict .Values.sidecar.componentResources)
  "settings" (include "nswatcher.settings" . | fromJson)
  | toJson -}}
{{- end }}

{{/* The injection values that only take effect in new pods. The injector's pods get only these, so other changes do not restart them. */}}
{{- define "nswatcher.shape" -}}
{{- $injection := include "nswatcher.injection" . | fromJson -}}
{{- $shape := pick $injection.settings "mode" "fissionVersion" "telemetry" -}}
{{- $_ := set $shape "routes" (pick (default dict $injection.settings.routes) "drainDelay" "drainTimeout") -}}
{{- set $injection "settings" $shape | toJson -}}
{{- end }}

{{/* The pod spec of the injector and the hooks, without the ServiceAccount and containers. */}}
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

{{/* Their container, without its name and arguments. It ends with env, so that a caller can append variables. */}}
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

{{/* Disables service mesh injection, because a proxy may keep a hook's pod from completing. */}}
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

{{/* A document that binds a role to a ServiceAccount in Fission's namespace. Takes root, kind, name, account and optionally component. */}}
{{- define "nswatcher.binding" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- if eq .kind "Role" }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "nswatcher.labels" .root | nindent 4 }}
    {{- with .component }}
    app.kubernetes.io/component: {{ . }}
    {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .account }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
