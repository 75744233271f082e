# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
# The service then refuses to start unless CUDA runs the model.
services:
  rankglu:
    image: rankglu-cuda
    build:
      args:
        EXTRAS: "[cuda]"
    environment:
      RANKGLU_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
