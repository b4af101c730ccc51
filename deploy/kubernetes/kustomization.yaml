apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tailwatch
resources:
  - statefulset.yaml
  - services.yaml
  - disruption-budget.yaml
  - network-policy.yaml
images:
  - name: tailwatch
    newName: registry.example.com/tailwatch
    newTag: 0.1.0
configMapGenerator:
  - name: tailwatch
    files: [tailwatch.toml, policy.toml]
    options:
      # Workers follow these files, so a change of grants needs no restart.
      disableNameSuffixHash: true
