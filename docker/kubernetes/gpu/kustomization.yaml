apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
# The image built with --build-arg EXTRAS=[cuda]
images:
  - { name: rankglu, newTag: 0.1.0-cuda }
patches:
  - path: cuda.yaml
