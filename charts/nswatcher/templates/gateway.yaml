# Older routers reach executor shards through this Service, during an upgrade or a rollback.
# Current routers connect directly to the pod that holds the executor's Lease.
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
