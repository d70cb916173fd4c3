# Schemaward as a gateway in front of a remote server (Kubernetes 1.30 or later). See docs/guides/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: schemaward-gateway
data:
  settings.toml: |
    workers = 4
    # The replicas share approvals, quarantines and sessions, so a new pod gives no server its first use again.
    state_url_env = "SCHEMAWARD_STORE"

    [limits]
    worker_memory_bytes = 536_870_912

    [listen]
    public_url = "https://mcp.example"
    hosts = ["schemaward-gateway"]
    drain_s = 25

    [policy]
    approval = "first_use"
    approval_covers = ["tools", "instructions", "prompts"]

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
  replicas: 3
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: schemaward-gateway}
  template:
    metadata:
      labels: {app: schemaward-gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # The pause before the stop, then drain_s, and time to answer what is left.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: schemaward-gateway}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: schemaward
          image: schemaward:0.3.0
          args: [serve, --config, /etc/schemaward/settings.toml, --listen, "0.0.0.0:8080", --metrics, "0.0.0.0:9464"]
          env:
            - name: SCHEMAWARD_STORE
              valueFrom:
                secretKeyRef: {name: schemaward-store, key: url}
            # The database's certificate is checked, unless the URL has an sslmode of its own.
            - {name: PGSSLMODE, value: verify-full}
            - {name: PGSSLROOTCERT, value: /etc/store/ca.pem}
            - name: CRM_AUTH
              valueFrom:
                secretKeyRef: {name: crm, key: authorization}
          ports:
            - {name: mcp, containerPort: 8080}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          # It does not depend on the store or the issuer, so their outage restarts no pod.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          lifecycle:
            # Balancers learn a little late that a pod is going, and it must take their requests until then.
            preStop:
              sleep: {seconds: 5}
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
            - {name: store-ca, mountPath: /etc/store, readOnly: true}
      volumes:
        - {name: socket, emptyDir: {medium: Memory}}
        - {name: settings, configMap: {name: schemaward-gateway}}
        - {name: store-ca, secret: {secretName: schemaward-store, items: [{key: ca, path: ca.pem}]}}
---
apiVersion: v1
kind: Service
metadata:
  name: schemaward-gateway
spec:
  # Any replica can serve a remote server. A `command` needs sessionAffinity: ClientIP, or the same at your ingress.
  selector: {app: schemaward-gateway}
  ports:
    - {name: mcp, port: 80, targetPort: mcp}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: schemaward-gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: schemaward-gateway}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: schemaward-gateway
spec:
  podSelector:
    matchLabels: {app: schemaward-gateway}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress}
        - podSelector:
            matchLabels: {schemaward-client: "true"}
      ports: [{port: mcp}]
    # This port has no authentication.
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - podSelector:
            matchLabels: {app: schemaward-store}
      ports: [{port: 5432}]
    # The server and the issuer. A policy cannot name hosts, so narrow this to their addresses if you know them.
    - ports: [{port: 443}]
