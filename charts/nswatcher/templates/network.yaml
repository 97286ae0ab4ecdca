{{- /*
The injector writes the NetworkPolicies, because they depend on which other policies isolate the same pods.
Each ClusterRole here owns a set of them, so the set is garbage collected with the role.
*/}}
{{- $tenants := include "nswatcher.isolates" (list . "network") }}
{{- if or .Values.networkPolicy.enabled $tenants }}
{{- $injector := dict "root" . "account" "nswatcher-injector" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatcher-network
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [nswatcher-network]
    verbs: [get]
  # A NetworkPolicy would override or widen the policies of these APIs.
  - apiGroups: [policy.networking.k8s.io]
    resources: [baselineadminnetworkpolicies, clusternetworkpolicies]
    verbs: [list]
  - apiGroups: [cilium.io]
    resources: [ciliumnetworkpolicies, ciliumclusterwidenetworkpolicies]
    verbs: [list]
  - apiGroups: [crd.projectcalico.org]
    resources: [networkpolicies, globalnetworkpolicies]
    verbs: [list]
  - apiGroups: [crd.antrea.io]
    resources: [networkpolicies, clusternetworkpolicies]
    verbs: [list]
{{ include "nswatcher.binding" (merge (dict "kind" "ClusterRole" "name" "nswatcher-network") $injector) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nswatcher-network
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [nswatcher-ingress-executor, nswatcher-ingress-router, nswatcher-ingress-storagesvc, nswatcher-ingress-shards, nswatcher-ingress-injector]
    verbs: [create, update, patch, delete]
{{ include "nswatcher.binding" (merge (dict "kind" "Role" "name" "nswatcher-network") $injector) }}
{{- if $tenants }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nswatcher-tenant-network
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [nswatcher-tenant-network]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [nswatcher-functions, nswatcher-builders]
    verbs: [create, update, patch, delete]
{{ include "nswatcher.binding" (merge (dict "kind" "ClusterRole" "name" "nswatcher-tenant-network") $injector) }}
{{- end }}
{{- end }}
