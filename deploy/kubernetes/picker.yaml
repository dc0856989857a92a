# The pool's endpoint picker. As it comes, it weighs each replica's queue, its cache's use, and the prefixes that it has seen.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: crown-picker
spec:
  replicas: 1 # it remembers prefixes in its own memory
  selector:
    matchLabels: {app: crown-picker}
  template:
    metadata:
      labels: {app: crown-picker}
    spec:
      serviceAccountName: crown-picker
      terminationGracePeriodSeconds: 140 # replies pass through it
      containers:
        - name: picker
          image: registry.k8s.io/gateway-api-inference-extension/epp:v1.5.0
          args: [--pool-name, crown, --pool-namespace, $(NAMESPACE), --tracing=false]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: grpc, containerPort: 9002}
          readinessProbe:
            grpc: {port: 9003, service: inference-extension}
---
apiVersion: v1
kind: Service
metadata:
  name: crown-picker
spec:
  selector: {app: crown-picker}
  ports:
    - {name: grpc, port: 9002, targetPort: grpc, appProtocol: http2}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: crown-picker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: crown-picker
rules:
  - {apiGroups: [""], resources: [pods], verbs: &read [get, list, watch]}
  - {apiGroups: [inference.networking.k8s.io], resources: [inferencepools], verbs: *read}
  - {apiGroups: [inference.networking.x-k8s.io], resources: [inferenceobjectives, inferencemodelrewrites], verbs: *read}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: crown-picker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: crown-picker}
subjects:
  - {kind: ServiceAccount, name: crown-picker}
