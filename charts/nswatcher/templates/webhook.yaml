{{- define "nswatcher.webhookTarget" -}}
# The injector adds the caBundle.
clientConfig:
  service:
    name: nswatcher-injector
    namespace: {{ .Release.Namespace | quote }}
    path: /inject
    port: 443
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods]
    scope: Namespaced
# AKS and GKE Autopilot rewrite a namespaceSelector, and Helm 4 would then report a conflict. So the chart sets none.
matchConditions:
  - name: in-fissions-namespace
    expression: request.namespace == {{ toJson .Release.Namespace }}
{{- end -}}

{{- if .Values.injector.webhook.enabled -}}
{{- $accounts := list }}
{{- range (.Files.Get "files/contract.yaml" | fromYaml).components }}{{ $accounts = append $accounts .account }}{{ end -}}
apiVersion: v1
kind: Service
metadata:
  name: nswatcher-injector
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
spec:
  selector: {{- include "nswatcher.injectorSelector" . | nindent 4 }}
  ports:
    - name: https-webhook
      port: 443
      targetPort: https-webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nswatcher-injector
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
webhooks:
  - name: inject.nswatcher.fission.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # Without the sidecar, a router silently answers 404, and the storage service deletes managed namespaces' archives.
    failurePolicy: Fail
    # A service mesh may inject its containers after this webhook has run.
    reinvocationPolicy: IfNeeded
    timeoutSeconds: {{ .Values.injector.webhook.timeoutSeconds }}
    objectSelector:
      matchExpressions:
        - key: svc
          operator: In
          values: {{ include "nswatcher.injectedServices" . | splitList "," | toJson }}
    {{- include "nswatcher.webhookTarget" . | nindent 4 }}
      - name: runs-as-fission
        expression: >-
          object.spec.?serviceAccountName.orValue('') in {{ toJson $accounts }}
      # The API server evaluates the opt-out label itself, so opting out works while the injector is down.
      - name: has-not-opted-out
        expression: >-
          object.metadata.labels[?'nswatcher.fission.io/inject'].orValue('') != 'false' ||
          (object.metadata.labels['svc'] == 'storagesvc' && !{{ include "nswatcher.prunerIsOff" . }})
  # A router that has opted out gets only a preStop sleep, so that no call fails when injection is turned on again.
  # This is best effort, because opting out must work while the injector is down.
  - name: drain.nswatcher.fission.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "nswatcher.webhookTarget" . | nindent 4 }}
    objectSelector:
      matchLabels:
        svc: router
        nswatcher.fission.io/inject: "false"
{{- end }}
