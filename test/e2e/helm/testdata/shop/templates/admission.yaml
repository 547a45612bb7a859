# A webhook whose certificate one Job makes before each change, and another patches in after it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "shop.global" . }}
webhooks:
- name: orders.shop.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  rules: [{apiGroups: [shop.example.test], apiVersions: [v1], operations: [CREATE], resources: [orders]}]
  clientConfig:
    service: {namespace: {{ .Release.Namespace }}, name: web}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: admission-patch
  {{- include "shop.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "shop.job" (list "patch-webhook" "admission") | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: admission-create
  {{- include "shop.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "shop.job" (list "create-certificate" "admission") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: admission
  {{- include "shop.metadata" . | nindent 2 }}
  {{- include "shop.aroundEveryChange" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: admission}
subjects: [{kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: admission}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: admission
  {{- include "shop.metadata" . | nindent 2 }}
  {{- include "shop.aroundEveryChange" . | nindent 2 }}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get, create]}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: admission
  {{- include "shop.metadata" . | nindent 2 }}
  {{- include "shop.aroundEveryChange" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "shop.global" . }}
  {{- include "shop.aroundEveryChange" . | nindent 2 }}
    helm.sh/hook-weight: "-1"
rules: [{apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [get, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "shop.global" . }}
  {{- include "shop.aroundEveryChange" . | nindent 2 }}
    helm.sh/hook-weight: "-1"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "shop.global" . }}}
subjects: [{kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: admission}]
