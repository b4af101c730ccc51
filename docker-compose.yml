# One broker, one worker, and generated Kessel traffic. Alerts go to the topic tailwatch.alerts.
x-tailwatch: &tailwatch
  build: .
  depends_on: [kafka]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.2.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  worker:
    <<: *tailwatch
    command: worker --config /etc/tailwatch/tailwatch.toml
    stop_grace_period: 20s
    ports: ["127.0.0.1:8470:8470"]
    environment:
      TAILWATCH_KAFKA_BROKERS: kafka:19092
      TAILWATCH_HTTP_LISTEN: 0.0.0.0:8470
    volumes: ["./docs/examples:/etc/tailwatch:ro", "worker:/var/lib/tailwatch"]

  traffic:
    <<: *tailwatch
    command: generate --brokers kafka:19092

volumes:
  kafka:
  worker:
