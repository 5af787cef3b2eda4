{{- /* The policies outlive `helm uninstall`, as the CRDs do: what is written meanwhile is served after a reinstall. */}}
{{- define "rowveil.admission.head" }}
{{- $name := printf "%s-%s" (include "rowveil.globalName" .root) .name }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "rowveil.labels" .root | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  {{- with .root.Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "rowveil.labels" .root | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
{{- end }}

{{- include "rowveil.admission.head" (dict "root" . "name" "secrets") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rowveil.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [databasetools, gatewaysettings]
  # Any change counts, not only one of a Secret's name: a new URL would send the same password elsewhere.
  matchConditions:
    - name: spec-changed
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: secrets
      expression: >-
        object.spec.?source.?env.orValue([]).map(entry, entry.secretKeyRef.name) + [
          object.spec.?source.?tls.?ca.?secretKeyRef.?name.orValue(''),
          object.spec.?source.?tls.?clientCert.?secretName.orValue(''),
          object.spec.?tls.?secretName.orValue(''),
          object.spec.?keysSecretRef.?name.orValue(''),
          object.spec.?audit.?urlSecretKeyRef.?name.orValue('')
        ].filter(name, name != '')
  validations:
    {{- /* An expression may ask the authorizer only twice, so each Secret has its own. */}}
    {{- $most := 10 }}
    - expression: size(variables.secrets) <= {{ $most }}
      message: a resource may name at most {{ $most }} Secrets
    {{- range until $most }}
    - expression: >-
        size(variables.secrets) <= {{ . }} || authorizer.group('').resource('secrets')
        .namespace(request.namespace).name(variables.secrets[{{ . }}]).check('get').allowed()
      messageExpression: >-
        'you may not read the Secret "' + variables.secrets[{{ . }}] + '", so you may not write a resource that uses it'
      reason: Forbidden
    {{- end }}
    {{- with .Values.admission.secretNamePatterns }}
    {{- $pattern := printf "^(?:(?:%s))$" (join ")|(?:" .) | toJson }}
    - expression: {{ printf "variables.secrets.all(name, name.matches(%s))" $pattern | quote }}
      messageExpression: >-
        'the Secret "' + variables.secrets.filter(name, !name.matches({{ $pattern }}))[0]
        + '" may not be used here; its name must match ' + {{ join " or " . | toJson }}
      reason: Forbidden
    {{- end }}

{{- include "rowveil.admission.head" (dict "root" . "name" "contract") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
        resourceNames: [rowveil-contract]
  matchConditions:
    - name: data-changed
      expression: >-
        oldObject == null || object.?data != oldObject.?data || object.?immutable != oldObject.?immutable
  validations:
    # A Contract decides where the mounted credentials go. An operator is known by its right to write status.
    - expression: >-
        authorizer.group('rowveil.dev').resource('databasetools').subresource('status')
        .namespace(request.namespace).check('patch').allowed()
        || authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      message: the operator writes this ConfigMap; edit the DatabaseTool or the DisclosurePolicy
      reason: Forbidden
