# The server, on Postgres. The database's URL and the tokens are in the secret `heapgauge`:
#   kubectl create secret generic heapgauge --from-literal=database=postgres://... \
#     --from-literal=ingest-token=... --from-literal=read-token=...
# Agents in another namespace need a secret of that name with only the ingest token, and the
# address http://heapgauge.NAMESPACE:4780.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: heapgauge
spec:
  replicas: 1
  selector:
    matchLabels: { app: heapgauge }
  template:
    metadata:
      labels: { app: heapgauge }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: server
          image: heapgauge:0.1.0
          command: [heapgauge, serve, --listen, "0.0.0.0:4780", --log-format, json]
          env:
            - name: HEAPGAUGE_DATABASE
              valueFrom:
                secretKeyRef: { name: heapgauge, key: database }
            - name: HEAPGAUGE_INGEST_TOKEN
              valueFrom:
                secretKeyRef: { name: heapgauge, key: ingest-token }
            - name: HEAPGAUGE_READ_TOKEN
              valueFrom:
                secretKeyRef: { name: heapgauge, key: read-token }
          ports:
            - { name: http, containerPort: 4780 }
          # An upgrade can convert stored data before the port answers.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 17280
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 3
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          # An uploaded GC log is read twice, and waits here in between.
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: heapgauge
spec:
  selector: { app: heapgauge }
  ports:
    - { name: http, port: 4780, targetPort: http }
