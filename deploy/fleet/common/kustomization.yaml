# What the Job in ../batch and the Deployment in ../server share.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: glovebox-fleet
resources: [namespace.yaml]
configMapGenerator:
  - {name: fleet, files: [config.toml]}
patches:
  - {path: pod.yaml, target: {labelSelector: app.kubernetes.io/component=grader}}
