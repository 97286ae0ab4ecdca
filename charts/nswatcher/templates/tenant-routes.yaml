{{- /*
On Fission 1.27 no request passes through the sidecar, so admission enforces the rules for routes.
The chart cannot know Fission's version. These policies ask the authorizer whether Fission has a tenant controller.
routerbridge/routes/rules.go has the same rules of confinement.
*/}}
{{- if .Values.admissionPolicy.enabled }}
{{- $home := toJson .Release.Namespace }}
{{- $hasTenants := printf "authorizer.serviceAccount(%s, 'fission-tenant-controller').group('fission.io').resource('fissiontenants').check('watch').allowed()" $home }}
{{- /* A host is compared in lower case, without its port and its final dot. */}}
{{- $hostName := "(host.trim().split(':')[0] + ':').replace('.:', ':').replace(':', '').lowerAscii()" }}
{{- $confined := or .Values.routes.confine (eq (include "nswatcher.isolates" (list . "routes")) "strict") }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-routes
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [fission.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [httptriggers]
  matchConditions:
    - name: fission-has-tenants
      expression: {{ $hasTenants | quote }}
    # A trigger that predates the confinement can still be labelled or have a finalizer removed.
    - name: changes-the-spec
      expression: request.operation == 'CREATE' || dyn(object).spec != dyn(oldObject).spec
  variables:
    - name: annotations
      expression: namespaceObject.metadata.?annotations.orValue({})
    # Fission's router also serves unlabelled namespaces, so only static ones are exempt.
    - name: isFree
      expression: >-
        variables.annotations[?'nswatcher.fission.io/confine'].orValue('{{ if $confined }}true{{ else }}false{{ end }}') == 'false' ||
        {{ include "nswatcher.isStatic" . }}
    - name: listed
      expression: >-
        variables.annotations[?'nswatcher.fission.io/hosts'].orValue('').split(',').map(host, {{ $hostName }}).filter(host, host != '')
    - name: spec
      expression: dyn(object).spec
    - name: trigger
      expression: >-
        {'host': string(variables.spec.?host.orValue('')),
         'path': string(variables.spec.?prefix.orValue('') != '' ? variables.spec.prefix : variables.spec.?relativeurl.orValue(''))}
    - name: ingress
      expression: >-
        variables.spec.?ingressconfig.?host.orValue('') != '' && variables.spec.?ingressconfig.?path.orValue('') != '' ?
          {'host': string(variables.spec.ingressconfig.host), 'path': string(variables.spec.ingressconfig.path)} : variables.trigger
    # Defaults for fields that routeConfig omits: the trigger's values for an Ingress, and any host and path for a Gateway.
    - name: base
      expression: >-
        variables.spec.?routeConfig.?provider.orValue('ingress') == 'ingress' ? variables.ingress : {'host': '', 'path': '/'}
    - name: exposed
      expression: >-
        !has(variables.spec.routeConfig) && variables.spec.?createingress.orValue(false) != true ? [] :
        (size(variables.spec.?routeConfig.?hostnames.orValue([])) > 0 ? variables.spec.routeConfig.hostnames : dyn([variables.base.host])).map(host, {
          'host': host == '*' ? '' : string(host),
          'path': variables.spec.?routeConfig.?path.orValue('') != '' ? string(variables.spec.routeConfig.path) : variables.base.path})
    - name: claims
      expression: "[variables.trigger] + variables.exposed"
    # Fission asks for TLS for the host in ingressconfig even where it routes another.
    - name: hosts
      expression: >-
        (variables.claims.map(claim, string(claim.host)) +
          [string(variables.spec.?ingressconfig.?host.orValue(''))].filter(host, host != '*' && size(variables.exposed) > 0)).filter(host, host != '')
  validations:
    - reason: Forbidden
      message: "this namespace is confined, and the trigger names a host that is not listed: have it added to the namespace's annotation nswatcher.fission.io/hosts"
      expression: >-
        variables.isFree || variables.hosts.map(host, {{ $hostName }}).all(name, variables.listed.exists(host,
          host == name || (host.startsWith('*.') && name.endsWith(host.substring(1)))))
    - reason: Forbidden
      messageExpression: >-
        'this namespace is confined, and the trigger has a path outside /' + request.namespace +
        '/: move it there, or use a host from the annotation nswatcher.fission.io/hosts'
      expression: >-
        variables.isFree || variables.claims.all(claim, claim.host != '' || (claim.path + '/').startsWith('/' + request.namespace + '/'))
    - reason: Forbidden
      message: "this namespace is confined, and an Ingress path with | could reach outside it: remove the alternatives"
      expression: variables.isFree || variables.exposed.all(claim, claim.host != '' || !claim.path.contains('|'))
---
# The router and its sidecar share a ServiceAccount. Only the sidecar's requests set a field manager or a UID precondition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-ingresses
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE, DELETE]
        resources: [ingresses]
  matchConditions:
    - name: by-the-router
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:fission-router" .Release.Namespace | toJson }}
    - name: fission-has-tenants
      expression: {{ $hasTenants | quote }}
  validations:
    - reason: Forbidden
      message: another namespace's trigger may own this Ingress, so nswatcher's sidecar changes and deletes it
      expression: >-
        request.options.?fieldManager.orValue('') == 'nswatcher' || request.options.?preconditions.?uid.hasValue() ||
        (request.operation == 'UPDATE' && object.spec == oldObject.spec &&
          object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({}))
---
# The router of the Fission after 1.27 sends a function's calls to the endpoints that have its namespace in this label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-endpoints
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: functionNamespace, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services, endpoints]
      - apiGroups: [discovery.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [endpointslices]
  matchConditions:
    - name: not-by-fission-or-kubernetes
      expression: >-
        !(request.userInfo.username in [{{ printf "system:serviceaccount:%s:fission-executor" .Release.Namespace | toJson }}, 'system:kube-controller-manager']) &&
        !request.userInfo.username.startsWith('system:serviceaccount:kube-system:')
  validations:
    - reason: Forbidden
      messageExpression: >-
        'the label functionNamespace would give this object the calls of another namespace: set it to ' + request.namespace + ', or remove it'
      expression: object.metadata.?labels[?'functionNamespace'].orValue(request.namespace) == request.namespace
{{- range list "routes" "ingresses" "endpoints" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatcher-{{ . }}
  labels: {{- include "nswatcher.labels" $ | nindent 4 }}
spec:
  policyName: nswatcher-{{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
