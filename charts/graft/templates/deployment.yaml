{{- if and .Values.shards (eq .Values.resourceClass "*") }}
{{- fail "shards serve Targets, which resourceClass \"*\" turns off; drop one of the two" }}
{{- end }}
{{- if and .Values.shards .Values.rbac.create (not .Values.rbac.fleet) }}
{{- fail "shards need the rights that rbac.fleet grants; set it to true" }}
{{- end }}
{{- /* helm upgrade --reuse-values leaves out what an older chart did not have. */}}
{{- $tenants := .Values.tenants | default dict }}
{{- if and (or $tenants.trustedNamespaces $tenants.namespaces) (not $tenants.enabled) }}
{{- fail "without tenants.enabled every namespace has graft's own rights; set it to true, or empty the lists under tenants" }}
{{- end }}
{{- /* helm upgrade --reuse-values from an older release has none of these. */}}
{{- $credentials := .Values.credentials | default dict }}
{{- if and (or $credentials.plugins $credentials.env) (not $credentials.providers) }}
{{- fail "credentials.plugins and credentials.env have no effect without credentials.providers" }}
{{- end }}
{{- /* The empty name is the main Deployment. */}}
{{- range $shard := prepend .Values.shards "" }}
{{- with $ }}
{{- $name := print (include "graft.name" .) (include "graft.suffix" $shard) }}
{{- $selector := set (include "graft.selector" . | fromYaml) "app.kubernetes.io/component" (ternary "controller" (printf "shard-%s" $shard) (empty $shard)) }}
{{- $hasRemoteTarget := and .Values.target.kubeconfigSecret (not $shard) }}
{{- $providers := $credentials.providers }}
{{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graft.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $selector .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- /* graft reads its providers once, so new ones take a new pod. */}}
      {{- with $providers }}{{ $_ := set $annotations "checksum/credential-providers" (toYaml . | sha256sum) }}{{ end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ ternary $name (include "graft.name" .) .Values.rbac.create }}
      # graft gives its passes 30 seconds to end, and then releases its Lease.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- if $providers }}
      # The pod's first process then reaps what a killed plugin leaves behind.
      shareProcessNamespace: true
      {{- with $credentials.plugins }}
      initContainers:
        {{- range . }}
        {{- $defaults := dict "securityContext" (merge (dict "runAsUser" 65532) $confined) "resources" $.Values.resources }}
        {{- $mounts := dict "volumeMounts" (list (dict "name" "plugins" "mountPath" "/plugins")) }}
        - {{- mergeOverwrite (deepCopy $defaults) . $mounts | toYaml | nindent 10 }}
        {{- end }}
      {{- end }}
      {{- end }}
      containers:
        - name: graft
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - {{ printf "--resource-class=%s" .Values.resourceClass | quote }}
            - {{ printf "--cluster-id=%s" .Values.clusterID | quote }}
            - --leader-election-id={{ include "graft.name" . }}
            - --leader-election-namespace={{ .Release.Namespace }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- if $tenants.enabled }}
            - --tenants
            {{- end }}
            {{- range $tenants.trustedNamespaces }}
            - --trusted-namespace={{ . }}
            {{- end }}
            {{- with $shard }}
            - --shard={{ . }}
            {{- end }}
            {{- if $hasRemoteTarget }}
            - --target-kubeconfig=/etc/graft/target/{{ .Values.target.kubeconfigKey }}
            {{- end }}
            {{- if $providers }}
            - --credential-providers=/etc/graft/credentials/providers.yaml
            {{- end }}
            {{- range $policy, $value := .Values.policies }}
            - --{{ $policy }}={{ $value }}
            {{- end }}
            {{- range .Values.extraArgs }}
            {{- /* A shard has no right to write CRDs. */}}
            {{- if not (and $shard (hasPrefix "--install-crds" .)) }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
          {{- if $providers }}
          env:
            # Plugins keep their caches there, and the root is read-only.
            - {name: HOME, value: /tmp}
            {{- range $credentials.env }}
            - {{ toJson . }}
            {{- end }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          # graft answers no probe while it checks the source, which may take a minute.
          startupProbe:
            httpGet: {path: /healthz/ping, port: health}
            periodSeconds: 2
            failureThreshold: 45
          # Not /healthz, which also fails when the API server does. A restart would not mend that.
          livenessProbe:
            httpGet: {path: /healthz/ping, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext: {{- toYaml $confined | nindent 12 }}
      {{- if or $hasRemoteTarget $providers }}
          volumeMounts:
            {{- if $hasRemoteTarget }}
            - {name: target, mountPath: /etc/graft/target, readOnly: true}
            {{- end }}
            {{- if $providers }}
            - {name: providers, mountPath: /etc/graft/credentials, readOnly: true}
            - {name: plugins, mountPath: /plugins, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- end }}
      volumes:
        {{- if $hasRemoteTarget }}
        - name: target
          secret:
            secretName: {{ .Values.target.kubeconfigSecret | quote }}
        {{- end }}
        {{- if $providers }}
        - name: providers
          secret:
            secretName: {{ include "graft.name" . }}-credential-providers
        - {name: plugins, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- toYaml $selector | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graft.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
