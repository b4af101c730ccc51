# Alerts show in Alertmanager's own page. Give the receiver a Slack, e-mail or PagerDuty setting to be told of them.
route:
  receiver: nobody
  group_by: [alertname]
  group_wait: 10s
receivers:
  - name: nobody
