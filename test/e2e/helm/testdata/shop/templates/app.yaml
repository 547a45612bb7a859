{{- $live := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata:
  name: db
  {{- include "shop.metadata" . | nindent 2 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings-{{ .Values.version }}
  {{- include "shop.metadata" . | nindent 2 }}
data:
  currency: EUR
---
apiVersion: v1
kind: Service
metadata:
  name: web
  {{- include "shop.metadata" . | nindent 2 }}
spec:
  selector: {app: web}
  ports: [{port: 443}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  {{- include "shop.metadata" . | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: "web:{{ .Values.version }}"
        envFrom:
        - secretRef: {name: db}
        - configMapRef: {name: settings-{{ .Values.version }}}
