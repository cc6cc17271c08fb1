# Two servers behind a proxy, on one durable Redis. docs/scaling.md lists the variables.
name: rillet

x-server: &server
  build:
    context: ..
    dockerfile: docker/Dockerfile
    target: service
  environment:
    RILLET_REDIS_URL: redis://:${RILLET_REDIS_PASSWORD:?set it to letters and digits}@redis:6379
    RILLET_ADMIN_KEYS: ${RILLET_ADMIN_KEYS:?set it to one or more keys}
    RILLET_WRITE_KEYS: ${RILLET_WRITE_KEYS:-}
    RILLET_READ_KEYS: ${RILLET_METRICS_KEY:?set it to a key for Prometheus},${RILLET_READ_KEYS:-}
  depends_on:
    redis:
      condition: service_healthy
  networks: [front, storage]
  init: true
  cap_drop: [ALL]
  restart: unless-stopped
  # Up to 30 s to finish requests, and then the models are saved.
  stop_grace_period: 60s

services:
  rillet-1: *server
  rillet-2: *server

  redis:
    image: redis:8.2-alpine
    command: [redis-server, /etc/rillet/redis.conf, --requirepass, "${RILLET_REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${RILLET_REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      start_period: 5m
    volumes:
      - ./redis.conf:/etc/rillet/redis.conf:ro
      - models:/data
    networks: [storage]
    restart: unless-stopped

  proxy:
    image: nginx:1.28-alpine
    user: nginx
    entrypoint: [nginx, -e, stderr, -p, /tmp, -c, /etc/rillet/nginx.conf]
    ports: ["${RILLET_PUBLISH:-127.0.0.1:8000}:8080"]
    volumes:
      - ./nginx.conf:/etc/rillet/nginx.conf:ro
      - ./servers.conf:/etc/rillet/servers.conf:ro
    depends_on: &servers-are-up
      rillet-1:
        condition: service_healthy
      rillet-2:
        condition: service_healthy
    networks: [front]
    cap_drop: [ALL]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [metrics_key]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - metrics:/prometheus
    depends_on: *servers-are-up
    networks: [front]
    restart: unless-stopped

  locust:
    profiles: [loadtest]
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: loadtest
    command: [--locustfile, loadtest/scenarios/mix.py, --host, "http://proxy:8080"]
    environment:
      RILLET_API_KEY: ${RILLET_API_KEY:-}
    ports: ["127.0.0.1:8089:8089"]
    depends_on: [proxy]
    networks: [front]

networks:
  front:
  storage:
    internal: true

secrets:
  metrics_key:
    environment: RILLET_METRICS_KEY

volumes:
  models:
  metrics:
