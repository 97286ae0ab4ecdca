# Older routers reach executor shards through this Service, during an upgrade or a rollback.
# Current ones follow the executor's Lease to its pod.
apiVersion: v1
kind: Service
metadata:
  name: nswatcher-executor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
spec:
  selector:
    svc: executor
  ports:
    - name: http-gateway
      port: 8890
      targetPort: 8890
