# Jaeger, for `weir run --otlp http://127.0.0.1:4318`. Traces hold payloads and Jaeger has no
# login, so every port is bound to loopback. It keeps traces in memory, until it stops.
services:
  jaeger:
    image: jaegertracing/jaeger:2.21.0
    ports:
      - 127.0.0.1:16686:16686 # the UI
      - 127.0.0.1:4317:4317 # OTLP over gRPC
      - 127.0.0.1:4318:4318 # OTLP over HTTP
