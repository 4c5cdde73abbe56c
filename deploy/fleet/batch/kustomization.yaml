# Use this folder as the base of an overlay; docs/fleet.md has one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [jobs.yaml]
components: [../common]
