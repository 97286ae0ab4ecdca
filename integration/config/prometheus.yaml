# Debian's Prometheus has no Kubernetes discovery, so `lab targets` lists the pods for it.
global:
  scrape_interval: 2s
  scrape_timeout: 2s
scrape_configs:
  - job_name: pods
    http_sd_configs:
      - {url: "http://127.0.0.1:9091/", refresh_interval: 2s}
