# An application with the agent beside it. As the JVM's own user, the agent needs no capability.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      # Lets the agent see the JVM.
      shareProcessNamespace: true
      # HotSpot takes commands only from its own user and group.
      securityContext: { runAsUser: 10001, runAsGroup: 10001, runAsNonRoot: true }
      # Longer than the agent's 30 s flush.
      terminationGracePeriodSeconds: 45
      # As a restartable init container the agent starts before the JVM and stops after it, so it
      # attaches early and sees the end.
      initContainers:
        - name: heapgauge-agent
          restartPolicy: Always
          image: heapgauge:0.1.0
          command: [heapgauge-agent, watch, --all, --spool, /spool]
          env:
            - { name: HEAPGAUGE_SERVER, value: "http://heapgauge:4780" }
            - name: HEAPGAUGE_TOKEN
              valueFrom:
                secretKeyRef: { name: heapgauge, key: ingest-token }
            - { name: HEAPGAUGE_SERVICE, value: shop }
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          volumeMounts:
            - { name: spool, mountPath: /spool }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
            limits: { memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
      containers:
        - name: shop
          image: shop:latest
      volumes:
        # This survives a restart of the agent, but not of the pod. If the pod is deleted while the
        # server cannot be reached, the backlog goes with it, uncounted.
        - name: spool
          emptyDir: { sizeLimit: 320Mi }
