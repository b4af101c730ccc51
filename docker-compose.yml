# A trial on one machine: Kafka, two workers, generated Kessel traffic, Alertmanager and Prometheus.
# Nothing here has TLS or a real secret, so every port is published on loopback only.
x-tailwatch: &tailwatch
  build: .
  depends_on: [kafka]
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *tailwatch
  command: [worker, --config, /etc/tailwatch/tailwatch.toml]
  stop_grace_period: 30s
  mem_limit: 768m # half as much again as `memory`

services:
  kafka:
    image: apache/kafka:4.2.1
    restart: unless-stopped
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

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8470:8470"]
    environment:
      TAILWATCH_HTTP_ADVERTISE: worker-1:8470
    volumes: ["./deploy/compose:/etc/tailwatch:ro", "worker-1:/var/lib/tailwatch"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8471:8470"]
    environment:
      TAILWATCH_HTTP_ADVERTISE: worker-2:8470
    volumes: ["./deploy/compose:/etc/tailwatch:ro", "worker-2:/var/lib/tailwatch"]

  traffic:
    <<: *tailwatch
    command: [generate, --brokers, "kafka:19092"]
    healthcheck:
      disable: true

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./deploy/compose/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/monitoring/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

volumes:
  kafka:
  worker-1:
  worker-2:
  alertmanager:
  prometheus:
