# Replace the classes, hosts and TLS Secrets with yours.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: functions
  namespace: fission
spec:
  ingressClassName: public
  tls: [{hosts: [functions.example.com], secretName: functions-tls}]
  rules:
    - host: functions.example.com
      http:
        paths: # Add one for each team. The path "/" would also expose /fission-function/.
          - path: /team-a
            pathType: Prefix
            backend: {service: {name: router, port: {number: 80}}}
---
# Only for uploads of 256 KiB or more. Raise your controller's limit on the size of a body to match.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: archives
  namespace: fission
spec:
  ingressClassName: internal # The service has no login, so only your developers' network may reach it.
  tls: [{hosts: [archives.internal.example.com], secretName: archives-tls}]
  rules:
    - host: archives.internal.example.com
      http:
        paths:
          - path: /v1/archive
            pathType: Exact
            backend: {service: {name: storagesvc, port: {number: 80}}}
