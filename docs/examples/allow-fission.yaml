# Opens the paths that Fission needs in a team's namespace that denies all traffic by default. Replace "fission" with
# Fission's namespace, and narrow the last rule to the addresses in: kubectl get endpointslices -n default
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-fission
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: fission}
      ports: [{port: 8000}, {port: 8001}, {port: 8888}] # fetcher, builder, function
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: fission}
      ports: [{port: 8000}, {port: 8888}] # storage, router
    - ports: [{port: 53, protocol: UDP}, {port: 53}]
    - to: [{ipBlock: {cidr: 0.0.0.0/0}}] # the API server
      ports: [{port: 443}, {port: 6443}]
