apiVersion: v1
kind: Service
metadata:
  name: actorgrid
spec:
  # Its name resolves to every pod, which is how they find each other before they are ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: actorgrid }
  ports:
    - { name: grid, port: 7400, protocol: TCP }
    - { name: gossip, port: 7400, protocol: UDP }
    - { name: http, port: 7480, protocol: TCP }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: actorgrid
spec:
  serviceName: actorgrid
  replicas: 3
  # The first pod cannot be ready before the others exist.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: actorgrid }
  template:
    metadata:
      labels: { app: actorgrid }
    spec:
      # Longer than --drain-timeout, which is 60 s.
      terminationGracePeriodSeconds: 75
      # Every ACTORGRID_* variable is a flag, and Kubernetes would add its own for services.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: actorgrid }
      containers:
        - name: node
          image: actorgrid-node
          imagePullPolicy: IfNotPresent
          args: [node, --expect=3, --join=actorgrid, --http=0.0.0.0:7480, --http-insecure]
          env:
            - name: ACTORGRID_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: ACTORGRID_ADVERTISE
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
          ports:
            - { name: grid, containerPort: 7400, protocol: TCP }
            - { name: gossip, containerPort: 7400, protocol: UDP }
            - { name: http, containerPort: 7480, protocol: TCP }
          # A node reads its journal before it answers.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          # The limits decide the defaults of --slots and --max-memory.
          resources:
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # No subPath, or a rotated key would not reach the running pod.
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: keys
          secret: { secretName: actorgrid-keys, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: actorgrid
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: actorgrid }
