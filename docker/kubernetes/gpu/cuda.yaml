apiVersion: apps/v1
kind: Deployment
metadata:
  name: rankglu
spec:
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: rankglu
          env:
            - { name: RANKGLU_DEVICE, value: cuda }
          resources:
            limits: { nvidia.com/gpu: 1, memory: 4Gi }
