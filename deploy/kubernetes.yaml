# Schemaward as a sidecar (Kubernetes 1.29 or later): it starts before the host and stops after it. Put your own
# images in. The host runs as another user, and reaches the socket through the pod's fsGroup.
apiVersion: v1
kind: ConfigMap
metadata:
  name: schemaward
data:
  settings.toml: |
    socket_mode = "0660"
    # The default is the node's cores, whatever the container's share of them.
    workers = 4

    # Four workers at their limit, the registry and the bodies in flight fit in the container's memory.
    [limits]
    worker_memory_bytes = 536_870_912
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcp-host
spec:
  selector:
    matchLabels: {app: mcp-host}
  template:
    metadata:
      labels: {app: mcp-host}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: schemaward
          image: schemaward:0.3.0
          restartPolicy: Always
          args: [serve, --config, /etc/schemaward/settings.toml, --metrics, "0.0.0.0:9464"]
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 3Gi}
          securityContext:
            runAsUser: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/schemaward}
            - {name: settings, mountPath: /etc/schemaward, readOnly: true}
      containers:
        - name: host
          image: your-mcp-host
          env:
            - {name: SCHEMAWARD_SOCKET, value: /run/schemaward/schemaward.sock}
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/schemaward, readOnly: true}
      volumes:
        - {name: socket, emptyDir: {medium: Memory}}
        - {name: settings, configMap: {name: schemaward}}
