# Three replicas of one model. This file needs Kubernetes 1.30 or later, and nothing else.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crown
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  progressDeadlineSeconds: 1800 # a new pod downloads and tunes first
  selector:
    matchLabels: {app: crown}
  template:
    metadata:
      labels: {app: crown}
    spec:
      # Otherwise the Service below would set CROWN_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 140 # more than preStop and --grace together
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # This fetches the model too. It has the server's CPUs, as tuned thread counts hold for only one number of them.
        - name: tune
          image: &image registry.example.com/crown:latest
          args: [tune, --budget, 60s]
          env: &env
            - {name: CROWN_MODEL, value: "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0"}
          resources: &resources
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          volumeMounts: &mounts
            - {name: home, mountPath: /var/lib/crown}
          securityContext: &security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: serve
          image: *image
          args: [serve, --parallel, "8", --grace, "120", --log-format, json]
          env: *env
          resources: *resources
          volumeMounts: *mounts
          securityContext: *security
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # /health fails for good once the device has.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
          lifecycle:
            # After SIGTERM new requests get 503, so the gateway must first hear that the pod is leaving.
            preStop:
              sleep: {seconds: 10}
      volumes:
        - {name: home, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: crown
spec:
  selector: {app: crown}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: crown
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: crown}
