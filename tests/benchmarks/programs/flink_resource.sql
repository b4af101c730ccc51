metadata ROW<
  id STRING, resource_type STRING, workspace_id STRING, org_id STRING, created_at STRING, updated_at STRING
>,
reporter_data ROW<
  reporter_type STRING, reporter_instance_id STRING, reporter_version STRING, local_resource_id STRING,
  api_href STRING, console_href STRING
>,
resource_data ROW<
  name STRING, external_cluster_id STRING, cluster_status STRING, cluster_reason STRING, cloud_platform STRING,
  kube_vendor STRING, kube_version STRING, vendor_version STRING,
  nodes ARRAY<ROW<name STRING, cpu STRING, memory STRING>>,
  ansible_host STRING, insights_id STRING, satellite_id STRING, subscription_manager_id STRING, pending_updates INT,
  disabled BOOLEAN, severity STRING,
  local_resource_id STRING, reporter_instance_id STRING, reporter_type STRING, parent STRING,
  workspaces ARRAY<STRING>, allowed_workspaces ARRAY<STRING>, billing_account ARRAY<STRING>
>
