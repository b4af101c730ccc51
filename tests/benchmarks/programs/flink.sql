CREATE TABLE outbox (
  payload ROW<
    `time` TIMESTAMP_LTZ(3),
    data ROW<{parsed}>
  >,
  key_payload STRING,
  headers MAP<STRING, BYTES> METADATA VIRTUAL,
  stamp TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL,
  event_time AS COALESCE(payload.`time`, stamp),
  arrival AS PROCTIME(),
  WATERMARK FOR event_time AS event_time - INTERVAL '10' SECOND
) WITH (
  'connector' = 'kafka',
  'topic' = '{source}',
  'properties.bootstrap.servers' = '{brokers}',
  'properties.group.id' = '{group}',
  'scan.startup.mode' = 'earliest-offset',
  'key.format' = 'json',
  'key.fields' = 'key_payload',
  'key.fields-prefix' = 'key_',
  'value.fields-include' = 'EXCEPT_KEY',
  'value.format' = 'json',
  'value.json.timestamp-format.standard' = 'ISO-8601'
);
CREATE TABLE alerts (
  subscription STRING,
  kind STRING,
  `row` ROW<event STRING, id STRING, detail STRING, since STRING, n BIGINT>
) WITH (
  'connector' = 'kafka',
  'topic' = '{alerts}',
  'properties.bootstrap.servers' = '{brokers}',
  'sink.delivery-guarantee' = 'at-least-once',
  'format' = 'json',
  'json.encode.ignore-null-fields' = 'true'
);
CREATE TEMPORARY VIEW unwrapped AS
SELECT
  CAST(headers['id'] AS STRING) AS event,
  CAST(headers['operation'] AS STRING) AS operation,
  key_payload AS id,
  event_time,
  arrival,
  {reported}
FROM outbox;
CREATE TEMPORARY VIEW events AS
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY event ORDER BY arrival) AS copy FROM unwrapped)
WHERE copy = 1;
CREATE TEMPORARY VIEW changes AS
SELECT event, operation, id, event_time, {after_and_before}
FROM (
  SELECT {previous} FROM (SELECT *, {stored} FROM events WINDOW resource AS (PARTITION BY id ORDER BY arrival)) AS t
);
