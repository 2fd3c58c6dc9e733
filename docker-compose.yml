# Jaeger, for `weir run --otlp http://127.0.0.1:4318`. Traces hold payloads and Jaeger has no
# login, so every port is bound to loopback. It keeps traces in memory, until it stops.
services:
  jaeger:
    image: jaegertracing/jaeger:2.21.0
    ports:
      - 127.0.0.1:16686:16686 # the UI
      - 127.0.0.1:4317:4317 # OTLP over gRPC
      - 127.0.0.1:4318:4318 # OTLP over HTTP

  # The rest start only with `WEIR_TOKEN=… docker compose --profile fleet up --build`. They are a
  # demo of the shop on the simulated model, with Temporal's development server.
  postgres:
    profiles: [fleet]
    image: postgres:17.6
    environment:
      POSTGRES_USER: weir
      POSTGRES_PASSWORD: weir # it publishes no port
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, weir]
      interval: 2s
      retries: 30

  temporal:
    profiles: [fleet]
    image: temporalio/temporal:1.7.0
    command: [server, start-dev, --ip, 0.0.0.0, --db-filename, /home/temporal/temporal.db]
    ports:
      - 127.0.0.1:8233:8233 # the UI
    volumes:
      - temporal:/home/temporal
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 2s
      retries: 30

  api: &weir
    profiles: [fleet]
    build: .
    command: [serve, --host, 0.0.0.0, --port, "8000", --temporal, "temporal:7233"]
    environment:
      WEIR_JOURNAL: postgresql://weir:weir@postgres/weir
      WEIR_JOURNAL_KEY: ${WEIR_JOURNAL_KEY:-}
      WEIR_TOKEN: ${WEIR_TOKEN:-}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
      OTEL_METRICS_EXPORTER: none
    ports:
      - 127.0.0.1:8000:8000
    depends_on:
      postgres: { condition: service_healthy }
      temporal: { condition: service_healthy }
    stop_grace_period: 30s

  worker:
    <<: *weir
    command: [worker, --temporal, "temporal:7233", --shop, /data/shop.db]
    ports: []
    volumes:
      - shop:/data
    restart: on-failure
    deploy:
      replicas: 2

volumes:
  postgres:
  temporal:
  shop:
