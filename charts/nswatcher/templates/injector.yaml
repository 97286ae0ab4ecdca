{{- $injector := .Values.injector -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nswatcher-injector
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
spec:
  replicas: {{ $injector.replicas }}
  revisionHistoryLimit: 3
  strategy:
    # Fission is rolled only once every replica has the new settings, so replace them together.
    rollingUpdate:
      maxSurge: 100%
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "nswatcher.injectorSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nswatcher.labels" . | nindent 8 }}
        app.kubernetes.io/component: injector
        {{- with $injector.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- /* The API server is outside any service mesh, so strict mutual TLS would block its calls to the webhook. */}}
      {{- $unmeshedPort := dict "traffic.sidecar.istio.io/excludeInboundPorts" "9443" "config.linkerd.io/skip-inbound-ports" "9443" }}
      annotations: {{- merge dict (default dict $injector.podAnnotations) $unmeshedPort | toYaml | nindent 8 }}
    spec:
      serviceAccountName: nswatcher-injector
      # The webhook serves for 5 s after SIGTERM, and then gives open requests 3 s.
      terminationGracePeriodSeconds: 15
      {{- include "nswatcher.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- if $injector.topologySpreadConstraints }}
        {{- toYaml $injector.topologySpreadConstraints | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "nswatcher.injectorSelector" . | nindent 14 }}
        {{- end }}
      containers:
        - name: injector
          args:
            - injector
            - --webhook={{ $injector.webhook.enabled }}
            - --roll-fission={{ $injector.rollFission }}
            - --certificate-lifetime={{ $injector.webhook.certificateLifetime }}
          {{- include "nswatcher.container" . | nindent 10 }}
            {{- /* The kubelet would expand $(NAME) in user-supplied text, so $ is written as a JSON escape. */}}
            - name: NSWATCHER_INJECTION
              value: {{ include "nswatcher.shape" . | replace "$" "\\u0024" | quote }}
          ports:
            - name: https-webhook
              containerPort: 9443
            - name: nswatcher
              containerPort: 8891
          readinessProbe:
            httpGet:
              path: /readyz
              port: nswatcher
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: nswatcher
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
{{- if and $injector.podDisruptionBudget.enabled (gt (int $injector.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nswatcher-injector
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: injector
spec:
  maxUnavailable: {{ $injector.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nswatcher.injectorSelector" . | nindent 6 }}
{{- end }}
