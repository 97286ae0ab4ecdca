{{- /*
The sidecars share Fission's ServiceAccounts, so these admission policies restrict what rbac.yaml grants.
A JSON string or list is also a CEL literal, which is how values get into the expressions.
*/}}
{{- if .Values.admissionPolicy.enabled }}
{{- $contract := .Files.Get "files/contract.yaml" | fromYaml }}
{{- $home := .Release.Namespace }}
{{- $executor := printf "system:serviceaccount:%s:fission-executor" $home }}
{{- $injector := printf "system:serviceaccount:%s:nswatcher-injector" $home }}
{{- $conditions := dict $injector $contract.injectorConditions }}
{{- $accounts := list }}
{{- $roles := dict }}
{{- $bindings := dict }}
{{- range $contract.components }}
  {{- $_ := set $conditions (printf "system:serviceaccount:%s:%s" $home .account) (default list .conditions) }}
  {{- if .tenantRole }}
    {{- $_ := set $bindings .role (dict "kind" "ClusterRole" "role" .tenantRole "account" .account) }}
  {{- end }}
{{- end }}
{{- range $contract.delegates }}
  {{- $accounts = append $accounts .account }}
  {{- $_ := set $roles .role .rules.tenant }}
  {{- $_ := set $bindings .role (dict "kind" "Role" "role" .role "account" .account) }}
{{- end }}
{{- $labelled := list "has(namespaceObject.metadata.labels)" }}
{{- range splitList "," .Values.selector }}
  {{- $term := split "=" . }}
  {{- $key := trim $term._0 | toJson }}
  {{- $labelled = append $labelled (printf "%s in namespaceObject.metadata.labels && namespaceObject.metadata.labels[%s] == %s" $key $key (trim $term._1 | toJson)) }}
{{- end }}
{{- $ours := "%[1]s.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'nswatcher' || %[1]s.metadata.?annotations[?'nswatcher.fission.io/owned'].orValue('') == 'true'" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-provisioning
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [serviceaccounts]
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [roles, rolebindings]
  matchConditions:
    - name: by-the-executor
      expression: request.userInfo.username == {{ toJson $executor }}
  # A variable is evaluated only when it is read, so onboarding makes no authorizer calls.
  variables:
    - name: isOurs
      expression: >-
        {{ printf $ours "object" }}
    - name: wasOurs
      expression: >-
        {{ printf $ours "oldObject" }}
    # Detects Fission's own ServiceAccount check. Only where that runs does Fission's chart let the executor get any ServiceAccount.
    - name: byAccountCheck
      expression: >-
        request.operation == 'CREATE' && !variables.isOurs &&
        (request.resource.resource != 'rolebindings' || dyn(object).roleRef.kind == 'Role') &&
        authorizer.group('').resource('serviceaccounts').namespace(request.namespace).check('get').allowed()
    - name: disownsAccount
      expression: >-
        request.operation == 'UPDATE' && request.resource.resource == 'serviceaccounts' && !variables.isOurs
    - name: grantsNothing
      expression: >-
        request.operation == 'DELETE' || variables.byAccountCheck || variables.disownsAccount
    - name: roles
      expression: >-
        {{ toJson $roles }}
    - name: bindings
      expression: >-
        {{ toJson $bindings }}
  validations:
    - reason: Forbidden
      message: nswatcher changes and deletes only objects that it made
      expression: >-
        request.operation == 'CREATE' || variables.wasOurs ||
        (request.operation == 'DELETE' && request.resource.resource == 'rolebindings' &&
          oldObject.metadata.name in {{ toJson $contract.tenantControllerBindings }} &&
          (oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'fission-tenant-controller' ||
            oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'FissionTenant')))
    - reason: Forbidden
      message: nswatcher grants nothing in a protected namespace
      expression: >-
        variables.grantsNothing ||
        !(request.namespace.startsWith('kube-') || request.namespace in {{ append .Values.protectedNamespaces $home | toJson }})
    - reason: Forbidden
      message: {{ printf "nswatcher grants rights only in namespaces labelled %s" .Values.selector | quote }}
      expression: >-
        variables.grantsNothing || ({{ join " && " $labelled }})
    # dyn keeps the type checker from warning of the fields that only one of the three kinds has.
    - reason: Forbidden
      message: nswatcher makes only the ServiceAccounts, Roles and RoleBindings of its contract, marked as its own
      expression: >-
        variables.grantsNothing || (variables.isOurs && (
          request.resource.resource == 'serviceaccounts' ?
            object.metadata.name in {{ toJson $accounts }} :
          request.resource.resource == 'roles' ?
            object.metadata.name in variables.roles && has(dyn(object).rules) && dyn(object).rules == variables.roles[object.metadata.name] :
            object.metadata.name in variables.bindings &&
            dyn(object).roleRef.kind == variables.bindings[object.metadata.name].kind &&
            dyn(object).roleRef.name == variables.bindings[object.metadata.name].role &&
            has(dyn(object).subjects) && dyn(object).subjects.all(subject,
              subject.kind == 'ServiceAccount' && subject.name == variables.bindings[object.metadata.name].account &&
              subject.?namespace.orValue('') == (dyn(object).roleRef.kind == 'Role' ? request.namespace : {{ toJson $home }}))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-conditions
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [namespaces/status]
  matchConditions:
    - name: by-fission-or-the-injector
      expression: request.userInfo.username in {{ keys $conditions | sortAlpha | toJson }}
  variables:
    - name: own
      expression: >-
        { {{- range $account, $types := $conditions }}{{ toJson $account }}: dyn({{ toJson $types }}), {{ end -}} }[request.userInfo.username]
    - name: now
      expression: object.status.?conditions.orValue([])
    - name: before
      expression: oldObject.status.?conditions.orValue([])
    # These two remove the conditions that were copied from another namespace, or that an uninstalled component has left.
    - name: cleansUp
      expression: request.userInfo.username in {{ list $executor $injector | toJson }}
  validations:
    - reason: Forbidden
      message: nswatcher does not change a namespace's metadata through its status
      expression: >-
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([])
    - reason: Forbidden
      message: each of Fission's ServiceAccounts writes only its own conditions
      expression: >-
        variables.now.all(c, c.type in variables.own || c in variables.before) &&
        variables.before.all(c, c.type in variables.own || c in variables.now || (variables.cleansUp && c.type.startsWith('Fission')))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-tenants
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fission.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [fissiontenants]
  matchConditions:
    - name: by-the-executor
      expression: request.userInfo.username == {{ toJson $executor }}
  validations:
    - reason: Forbidden
      message: nswatcher changes and deletes only FissionTenants that it made
      expression: >-
        request.operation == 'CREATE' || {{ printf $ours "oldObject" }}
    # FissionTenant is cluster-scoped, so there are no namespace labels to read. Check for the executor's
    # RoleBinding instead, which the first policy admits only in a managed namespace.
    - reason: Forbidden
      message: nswatcher makes a FissionTenant only for a namespace that it has provisioned
      expression: >-
        request.operation != 'CREATE' || (({{ printf $ours "object" }}) && object.metadata.name == object.spec.namespace &&
          authorizer.group('rbac.authorization.k8s.io').resource('roles').namespace(object.spec.namespace)
            .name({{ (first $contract.delegates).role | toJson }}).check('bind').allowed())
---
# The router keeps a ConfigMap for each namespace, so RBAC cannot restrict it to them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-route-claims
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $home | quote }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [configmaps]
  matchConditions:
    - name: by-the-router
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:fission-router" $home | toJson }}
  validations:
    - reason: Forbidden
      message: the router changes only the ConfigMaps that record its routes
      expression: request.name.startsWith('nswatcher-routes-')
---
# RBAC cannot tell a dry run from a real request.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-dry-runs
  labels:
    {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $home | quote }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: by-the-injector
      expression: request.userInfo.username == {{ toJson $injector }}
  validations:
    - reason: Forbidden
      message: the injector creates pods only as dry runs
      expression: request.?dryRun.orValue(false)
{{- range list "provisioning" "conditions" "tenants" "route-claims" "dry-runs" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatcher-{{ . }}
  labels:
    {{- include "nswatcher.labels" $ | nindent 4 }}
spec:
  policyName: nswatcher-{{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
