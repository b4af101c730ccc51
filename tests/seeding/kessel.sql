-- The tables that inventory-api's migrations make (internal/data/migrations/schema, at commit 99808add).
CREATE TABLE resource (
  id uuid PRIMARY KEY, type varchar(128) NOT NULL, common_version bigint CHECK (common_version >= 0),
  ktn varchar(1024), created_at timestamptz, updated_at timestamptz);
CREATE TABLE reporter_resources (
  id uuid PRIMARY KEY, local_resource_id varchar(256) NOT NULL, reporter_type varchar(128) NOT NULL,
  resource_type varchar(128) NOT NULL, reporter_instance_id varchar(256) NOT NULL, resource_id uuid NOT NULL,
  api_href varchar(512) NOT NULL, console_href varchar(512), representation_version bigint NOT NULL,
  generation bigint NOT NULL, tombstone boolean NOT NULL, created_at timestamptz, updated_at timestamptz);
CREATE INDEX reporter_resource_resource_id_idx ON reporter_resources (resource_id);
CREATE TABLE reporter_representations (
  data jsonb, reporter_resource_id uuid REFERENCES reporter_resources, version bigint, generation bigint,
  reporter_version varchar(128), common_version bigint, transaction_id varchar(128), tombstone boolean NOT NULL,
  created_at timestamptz, PRIMARY KEY (reporter_resource_id, version, generation));
CREATE TABLE common_representations (
  data jsonb, resource_id uuid, version bigint, reported_by_reporter_type varchar(128),
  reported_by_reporter_instance varchar(128), transaction_id varchar(128), created_at timestamptz,
  PRIMARY KEY (resource_id, version));

-- The rest is not Kessel's. These write what its ReportResource and DeleteResource write, for the host `name`.
-- A null `workspace` stands for a report without a common part.
CREATE FUNCTION report(name text, workspace text, state jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  r uuid := md5(name); at timestamptz := clock_timestamp(); rr reporter_resources;
BEGIN
  INSERT INTO resource VALUES (r, 'host', 0, '', at, at) ON CONFLICT (id) DO UPDATE SET updated_at = at;
  INSERT INTO reporter_resources AS old
    VALUES (md5('of ' || name)::uuid, name, 'hbi', 'host', 'one', r, 'https://hbi.test/', '', 0, 0, false, at, at)
    ON CONFLICT (id) DO UPDATE SET tombstone = false, updated_at = at,
      generation = old.generation + old.tombstone::int,
      representation_version = CASE WHEN old.tombstone THEN 0 ELSE old.representation_version + 1 END
    RETURNING * INTO rr;
  INSERT INTO reporter_representations
    VALUES (state, rr.id, rr.representation_version, rr.generation, '2.7', 0, '', false, at);
  IF workspace IS NOT NULL THEN
    INSERT INTO common_representations
      SELECT jsonb_build_object('workspace_id', workspace), r, count(*), 'hbi', 'one', '', at
      FROM common_representations WHERE resource_id = r;
  END IF;
END $$;

CREATE FUNCTION remove(name text) RETURNS void LANGUAGE sql AS $$
  WITH rr AS (
    UPDATE reporter_resources
    SET tombstone = true, representation_version = representation_version + 1, updated_at = clock_timestamp()
    WHERE id = md5('of ' || name)::uuid RETURNING *)
  INSERT INTO reporter_representations
  SELECT NULL, id, representation_version, generation, NULL, 0, '', true, updated_at FROM rr
$$;
