scrape_configs:
  # Each server counts its own requests, so they are scraped one by one and not through the proxy.
  - job_name: rillet
    scrape_interval: 15s
    authorization:
      credentials_file: /run/secrets/metrics_key
    static_configs:
      - targets: ["rillet-1:8000", "rillet-2:8000"]
