apiVersion: v1
kind: Pod
metadata:
  name: nswatcher-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
    {{- include "nswatcher.unmeshed" . | nindent 4 }}
spec:
  serviceAccountName: nswatcher-injector
  restartPolicy: Never
  {{- include "nswatcher.pod" . | nindent 2 }}
  containers:
    - name: verify
      args: [injector, verify]
      {{- include "nswatcher.container" . | nindent 6 }}
        - name: NSWATCHER_INJECTION
          valueFrom:
            configMapKeyRef:
              name: nswatcher
              key: injection.json
