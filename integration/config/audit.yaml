# What ServiceAccounts ask of the API server, for tests that count requests.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
    verbs: [create, update, patch, delete, deletecollection, list, watch]
  - level: Metadata
    users: [system:serviceaccount:fission:fission-executor]
    verbs: [get]
    resources:
      - {group: "", resources: [pods, services]}
      - {group: apps}
      - {group: fission.io}
  - level: None
