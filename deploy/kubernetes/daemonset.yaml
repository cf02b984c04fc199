# One agent on each node, watching every JVM there.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: heapgauge-agent
spec:
  selector:
    matchLabels: { app: heapgauge-agent }
  template:
    metadata:
      labels: { app: heapgauge-agent }
    spec:
      # Lets the agent see the node's processes.
      hostPID: true
      automountServiceAccountToken: false
      # Longer than the agent's 30 s flush.
      terminationGracePeriodSeconds: 45
      containers:
        - name: agent
          image: heapgauge:0.1.0
          command: [heapgauge-agent, watch, --all, --spool, /spool, --label, "node=$(NODE_NAME)"]
          env:
            - { name: HEAPGAUGE_SERVER, value: "http://heapgauge:4780" }
            - name: HEAPGAUGE_TOKEN
              valueFrom:
                secretKeyRef: { name: heapgauge, key: ingest-token }
            # It is also the `host` label.
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          volumeMounts:
            - { name: spool, mountPath: /spool }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: { type: RuntimeDefault }
            # The runtime's profile lets a container read and signal only processes under that same
            # profile, which leaves out the node's own JVMs and those of privileged pods.
            appArmorProfile: { type: Unconfined }
            capabilities:
              drop: [ALL]
              add:
                - SYS_PTRACE # to reach a JVM's files through /proc/PID/root
                - KILL # to send another user's JVM the signal that opens its attach socket
                - DAC_OVERRIDE # to read that user's recordings
                - CHOWN # to give the attach request to that user
                - SETUID # to connect as that user
                - SETGID # and as that user's group
      volumes:
        # On the node, so that a backlog outlives the pod.
        - name: spool
          hostPath: { path: /var/lib/heapgauge-agent, type: DirectoryOrCreate }
