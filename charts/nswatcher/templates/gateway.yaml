# Router shards reach executor shards through this Service.
apiVersion: v1
kind: Service
metadata:
  name: nswatcher-executor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
spec:
  # A crashing host makes the pod unready, while its shards still serve.
  publishNotReadyAddresses: true
  selector:
    svc: executor
  ports:
    - name: http-gateway
      port: 8890
      targetPort: 8890
