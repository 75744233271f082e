apiVersion: apps/v1
kind: Deployment
metadata:
  name: rankglu-redis
spec:
  replicas: 1
  selector:
    matchLabels: { app: rankglu-redis }
  template:
    metadata:
      labels: { app: rankglu-redis }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 999 }
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: ["--save", "", "--maxmemory", "256mb", "--maxmemory-policy", "allkeys-lru"]
          readinessProbe:
            tcpSocket: { port: 6379 }
          resources:
            requests: { cpu: 50m, memory: 320Mi }
            limits: { memory: 320Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: rankglu-redis
spec:
  selector: { app: rankglu-redis }
  ports:
    - { port: 6379 }
---
# The cache holds scores and has no password, so only the service may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rankglu-redis
spec:
  podSelector:
    matchLabels: { app: rankglu-redis }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: rankglu }
