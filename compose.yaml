# Settings come from a .env file beside this one. See docs/connecting.md.
name: regal

x-regal: &regal
  build:
    context: .
    args:
      PIP_EXTRA_INDEX_URL:
  restart: unless-stopped
  init: true
  environment:
    LABEL_STUDIO_URL: ${LABEL_STUDIO_URL:-http://label-studio:8080}
    LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:-}
    REGAL_BACKEND_URL: ${REGAL_BACKEND_URL:-http://regal.internal:9090}
    REGAL_PUBLIC_URL: ${REGAL_PUBLIC_URL:-http://localhost:9090}
    REGAL_LABEL_STUDIO_PUBLIC_URL: ${REGAL_LABEL_STUDIO_PUBLIC_URL:-http://localhost:8080}
    BASIC_AUTH_USER: ${BASIC_AUTH_USER:-regal}
    BASIC_AUTH_PASS: ${BASIC_AUTH_PASS:?choose a password for the backend}
    REDIS_URL: redis://redis:6379/0
  extra_hosts:
    - host.docker.internal:host-gateway
  volumes:
    - regal:/data
  depends_on:
    redis:
      condition: service_healthy

services:
  backend:
    <<: *regal
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports:
      - 127.0.0.1:9090:9090
    networks:
      # Label Studio refuses a webhook whose host name has no dot.
      default:
        aliases: [regal.internal]
      queue:

  worker:
    <<: *regal
    command: [worker]
    healthcheck:
      disable: true
    networks: [default, queue]

  redis:
    image: redis:8-alpine
    command: [redis-server, --save, ""]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    networks: [queue]

  label-studio:
    profiles: [label-studio]
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    environment:
      ML_BLOCK_LOCAL_IP: "false"
      SSRF_PROTECTION_ENABLED: "false"
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - label-studio:/label-studio/data

networks:
  # Whoever can write to the queue can run code, so only our two services reach Redis.
  queue:
    internal: true

volumes:
  regal:
  label-studio:
