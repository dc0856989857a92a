# Joins the replicas to a Gateway named inference-gateway, whose controller must support InferencePool.
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: crown
spec:
  selector:
    matchLabels: {app: crown}
  targetPorts:
    - number: 8080
  endpointPickerRef:
    name: crown-picker
    port: {number: 9002}
    failureMode: FailOpen # any replica can answer, if more slowly
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: crown
spec:
  parentRefs:
    - name: inference-gateway
  rules:
    # The pool's protocol covers these two routes.
    - matches:
        - path: {type: Exact, value: /v1/chat/completions}
        - path: {type: Exact, value: /v1/completions}
      backendRefs:
        - {group: inference.networking.k8s.io, kind: InferencePool, name: crown}
      timeouts: {request: 30m}
    - matches:
        - path: {type: Exact, value: /v1/messages}
        - path: {type: Exact, value: /v1/messages/count_tokens}
        - path: {type: Exact, value: /v1/embeddings}
        - path: {type: Exact, value: /v1/models}
      backendRefs:
        - {name: crown, port: 8080}
      timeouts: {request: 30m}
