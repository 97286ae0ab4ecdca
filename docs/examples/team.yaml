# All that a new team needs. Replace team-a, the group and the quota with yours.
# The RoleBinding needs developerRoles.enabled=true in nswatcher's Helm values.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    fission.io/managed: "true"
    # Fission's fetcher does not meet the level "restricted" by default.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: team
  namespace: team-a
spec:
  hard:
    pods: "20"
    requests.cpu: "2"
    requests.memory: 4Gi
    # A function or builder pod has two containers, and each gets the default limit below.
    limits.memory: 10Gi
---
# Without these defaults the quota would refuse Fission's containers, which set no memory limit.
apiVersion: v1
kind: LimitRange
metadata:
  name: team
  namespace: team-a
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: 10m, memory: 32Mi}
      default: {memory: 256Mi}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: developers
  namespace: team-a
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: edit
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: team-a-developers
