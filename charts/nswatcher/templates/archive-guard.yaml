{{- if .Values.archiveGuard.enabled -}}
# Injected pods always pass this policy. The uninstall hook keeps it while a tenant has archives, because upgrading Fission
# would then turn its pruner back on, which deletes the archives of every namespace that is not on Fission's list.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-archive-guard
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    objectSelector:
      matchLabels:
        svc: storagesvc
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  validations:
    - expression: {{ include "nswatcher.prunerIsOff" . | quote }}
      message: >-
        Fission's archive pruner would delete the archives of the namespaces that nswatcher served.
        Set storagesvc.archivePruner.enabled=false in Fission's Helm values, or, if those archives may go, run
        kubectl delete validatingadmissionpolicy,validatingadmissionpolicybinding nswatcher-archive-guard
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatcher-archive-guard
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false
spec:
  policyName: nswatcher-archive-guard
  validationActions: [Deny]
{{- end }}
