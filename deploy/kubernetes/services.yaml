# For clients. Any worker that is ready can answer.
apiVersion: v1
kind: Service
metadata:
  name: tailwatch
spec:
  selector:
    app.kubernetes.io/name: tailwatch
  ports:
    - name: api
      port: 8470
      targetPort: api
---
# Gives each worker the name that it advertises to the others.
apiVersion: v1
kind: Service
metadata:
  name: tailwatch-workers
  labels:
    app.kubernetes.io/name: tailwatch
spec:
  clusterIP: None
  # A worker may own a shard, and have metrics worth reading, while it is not ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tailwatch
  ports:
    - name: api
      port: 8470
      targetPort: api
    - name: metrics
      port: 9470
      targetPort: metrics
