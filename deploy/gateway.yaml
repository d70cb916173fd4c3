# Schemaward as a gateway in front of a remote server. Put your own image, names and issuer in, and TLS at your ingress.
apiVersion: v1
kind: ConfigMap
metadata:
  name: schemaward-gateway
data:
  settings.toml: |
    workers = 4

    [limits]
    worker_memory_bytes = 536_870_912

    [listen]
    public_url = "https://mcp.example"

    [servers.crm]
    url = "https://crm.internal/mcp"
    headers_env = { Authorization = "CRM_AUTH" }

    [servers.crm.access]
    issuer = "https://id.example"
    tool_scopes = ["read"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: schemaward-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: schemaward-gateway}
  template:
    metadata:
      labels: {app: schemaward-gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: schemaward
          image: schemaward:0.1.0
          args: [serve, --config, /etc/schemaward/settings.toml, --listen, "0.0.0.0:8080", --metrics, "0.0.0.0:9464"]
          env:
            - name: CRM_AUTH
              valueFrom:
                secretKeyRef: {name: crm, key: authorization}
          ports:
            - {name: mcp, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/schemaward}
            - {name: settings, mountPath: /etc/schemaward, readOnly: true}
      volumes:
        - {name: socket, emptyDir: {medium: Memory}}
        - {name: settings, configMap: {name: schemaward-gateway}}
---
apiVersion: v1
kind: Service
metadata:
  name: schemaward-gateway
spec:
  selector: {app: schemaward-gateway}
  # A session lives in one replica. Behind an ingress, have that keep each client to one instead.
  sessionAffinity: ClientIP
  ports:
    - {name: mcp, port: 80, targetPort: mcp}
