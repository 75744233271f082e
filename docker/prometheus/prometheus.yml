global:
  scrape_interval: 15s
  evaluation_interval: 1m

rule_files: [alerts.yml]

scrape_configs:
  - job_name: rankglu
    authorization:
      credentials_file: /run/secrets/metrics_key
    static_configs:
      - targets: ["rankglu:8000"]
