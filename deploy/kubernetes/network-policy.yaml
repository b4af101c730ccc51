apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailwatch
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tailwatch
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: tailwatch
        - namespaceSelector:
            matchLabels:
              tailwatch-client: "true"
      ports:
        - port: 8470
    # This port asks for no token.
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9470
  # Add a rule for Kessel, the OIDC issuer and each other sink that you configure.
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: tailwatch
      ports:
        - port: 8470
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kafka
      ports:
        - port: 9093
    # Alertmanager.
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9093
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - port: 53
          protocol: UDP
        - port: 53
          protocol: TCP
