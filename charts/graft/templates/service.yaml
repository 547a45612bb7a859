apiVersion: v1
kind: Service
metadata:
  name: {{ include "graft.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "graft.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "graft.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
