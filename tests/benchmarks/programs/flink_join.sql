CREATE TABLE outbox (
  payload ROW<
    data ROW<
      metadata ROW<resource_type STRING>,
      resource_data ROW<name STRING, `cluster` STRING, cluster_status STRING>
    >
  >,
  key_payload STRING,
  headers MAP<STRING, BYTES> METADATA VIRTUAL,
  arrival AS PROCTIME()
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
  'value.format' = 'json'
);
CREATE TABLE alerts (
  subscription STRING,
  `row` ROW<id STRING, detail STRING>
) WITH (
  'connector' = 'kafka',
  'topic' = '{alerts}',
  'properties.bootstrap.servers' = '{brokers}',
  'sink.delivery-guarantee' = 'at-least-once',
  'format' = 'debezium-json'
);
CREATE TEMPORARY VIEW unwrapped AS
SELECT
  CAST(headers['id'] AS STRING) AS event,
  key_payload AS id,
  arrival,
  payload.data.metadata.resource_type AS `type`,
  payload.data.resource_data.name AS name,
  payload.data.resource_data.`cluster` AS `cluster`,
  payload.data.resource_data.cluster_status AS status
FROM outbox;
CREATE TEMPORARY VIEW events AS
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY event ORDER BY arrival) AS copy FROM unwrapped)
WHERE copy = 1;
CREATE TEMPORARY VIEW resources AS
SELECT
  -- Unlike ROW_NUMBER, an aggregate passes nothing on if the row is unchanged. LAST_VALUE skips nulls.
  id,
  LAST_VALUE(COALESCE(`type`, '')) AS `type`,
  LAST_VALUE(COALESCE(name, '')) AS name,
  LAST_VALUE(COALESCE(`cluster`, '')) AS `cluster`,
  LAST_VALUE(COALESCE(status, '')) AS status
FROM events
GROUP BY id;
INSERT INTO alerts
SELECT CAST('join' AS STRING), ROW(h.id, c.name)
FROM resources AS h JOIN resources AS c ON c.name = h.`cluster`
WHERE h.`type` = 'host' AND c.`type` = 'k8s_cluster' AND c.status = 'FAILED';
