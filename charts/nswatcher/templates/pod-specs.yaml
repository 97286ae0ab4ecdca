{{- /*
Fission uses its own permissions to create pods from a tenant's specs. This policy restricts those specs to
the baseline Pod Security Standard and the tenant's own namespace, and under strict isolation to Fission's ServiceAccounts.
internal/cli/check/podspecs.go has the same rules.
*/}}
{{- $level := include "nswatcher.isolates" (list . "podSpecs") }}
{{- if $level }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nswatcher-pod-specs
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: nswatcher.fission.io/pod-specs, operator: NotIn, values: [unrestricted]}
    resourceRules:
      - apiGroups: [fission.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [environments, functions, messagequeuetriggers, packages]
  matchConditions:
    # An object that predates the policy can still have its status updated or a finalizer removed.
    - name: changes-what-runs
      expression: >-
        request.operation == 'CREATE' || dyn(object).spec != dyn(oldObject).spec ||
        object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})
    {{- if eq $level "standard" }}
    - name: is-not-static
      expression: {{ printf "!%s" (include "nswatcher.isStatic" .) | quote }}
    {{- end }}
  variables:
    - name: spec
      expression: dyn(object).spec
    - name: parts
      expression: >-
        [dyn(variables.spec), dyn(variables.spec.?runtime.orValue({})), dyn(variables.spec.?builder.orValue({}))].filter(part, part != null)
    - name: pods
      expression: variables.parts.map(part, dyn(part.?podspec.orValue({}))).filter(pod, pod != null)
    # One list for each field that can hold containers.
    - name: containers
      expression: >-
        (variables.parts.map(part, dyn([dyn(part.?container.orValue({}))].filter(c, c != null))) +
          variables.pods.map(pod, dyn(pod.?containers.orValue([]))) +
          variables.pods.map(pod, dyn(pod.?initContainers.orValue([]))) +
          variables.pods.map(pod, dyn(pod.?ephemeralContainers.orValue([])))).filter(group, group != null)
    - name: contexts
      expression: >-
        (variables.containers + [dyn(variables.pods)]).map(group, group.map(owner, dyn(owner.?securityContext.orValue({}))))
    - name: actions
      expression: >-
        variables.containers.map(group, group.map(c, [
          dyn(c.?livenessProbe.orValue({})), dyn(c.?readinessProbe.orValue({})), dyn(c.?startupProbe.orValue({})),
          dyn(c.?lifecycle.?postStart.orValue({})), dyn(c.?lifecycle.?preStop.orValue({}))]))
    - name: references
      expression: >-
        [dyn([dyn(variables.spec.?environment.orValue({})), dyn(variables.spec[?'package'].?packageref.orValue({}))]),
          dyn(variables.spec.?secrets.orValue([])), dyn(variables.spec.?configmaps.orValue([]))].filter(group, group != null)
  validations:
    - reason: Forbidden
      message: "a function's pod may not be privileged: remove securityContext.privileged"
      expression: >-
        variables.contexts.all(group, group.all(c, c.?privileged.orValue(false) == false && c.?windowsOptions.?hostProcess.orValue(false) == false))
    - reason: Forbidden
      message: "a function's pod may not share the host's namespaces: remove hostNetwork, hostPID and hostIPC"
      expression: >-
        variables.pods.all(pod, ['hostNetwork', 'hostPID', 'hostIPC'].all(field, pod[?field].orValue(false) == false))
    - reason: Forbidden
      message: "a function's pod may not mount the host's paths: remove the hostPath volume"
      expression: variables.pods.all(pod, pod.?volumes.orValue([]).all(volume, !has(volume.hostPath)))
    - reason: Forbidden
      message: "a function's pod may not take the host's ports: remove hostPort"
      expression: variables.containers.all(group, group.all(c, c.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0)))
    # The kubelet sends these from the node, which no NetworkPolicy stops.
    - reason: Forbidden
      message: "a function's pod may not aim a probe or a hook at another host: remove host"
      expression: >-
        variables.actions.all(group, group.all(actions, actions.all(action,
          action.?httpGet.?host.orValue('') == '' && action.?tcpSocket.?host.orValue('') == '')))
    {{- if eq $level "strict" }}
    - reason: Forbidden
      message: "a function's pod may not run as another ServiceAccount: remove serviceAccountName"
      expression: >-
        variables.pods.all(pod, ['serviceAccountName', 'serviceAccount'].all(field, pod[?field].orValue('') in ['', 'fission-fetcher', 'fission-builder']))
    {{- end }}
    - reason: Forbidden
      message: "a function's pod may add only the capabilities of Pod Security's baseline: remove the others from capabilities.add"
      expression: >-
        variables.contexts.all(group, group.all(c, c.?capabilities.?add.orValue([]).all(name, name in
          ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'])))
    - reason: Forbidden
      message: "a function's pod may not lift its confinement: remove Unconfined profiles, procMount, and SELinux users, roles and types"
      expression: >-
        variables.contexts.all(group, group.all(c,
          c.?seccompProfile.?type.orValue('') != 'Unconfined' && c.?appArmorProfile.?type.orValue('') != 'Unconfined' &&
          c.?procMount.orValue('Default') == 'Default' &&
          c.?seLinuxOptions.?user.orValue('') == '' && c.?seLinuxOptions.?role.orValue('') == '' &&
          c.?seLinuxOptions.?type.orValue('') in ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'])) &&
        object.metadata.?annotations.orValue({}).all(key,
          !key.startsWith('container.apparmor.security.beta.kubernetes.io/') || object.metadata.annotations[key] != 'unconfined')
    - reason: Forbidden
      messageExpression: >-
        'an Environment, Package, Secret or ConfigMap of another namespace may not be used: create it in ' + request.namespace
      expression: >-
        variables.references.all(group, group.all(named, named == null || named[?'namespace'].orValue('') in ['', request.namespace]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nswatcher-pod-specs
  labels: {{- include "nswatcher.labels" . | nindent 4 }}
spec:
  policyName: nswatcher-pod-specs
  validationActions: [Deny]
{{- end }}
