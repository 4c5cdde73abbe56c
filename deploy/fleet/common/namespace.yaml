# Whoever may create Pods here can take over the nodes that they run on.
apiVersion: v1
kind: Namespace
metadata:
  name: glovebox-fleet
  labels:
    pod-security.kubernetes.io/enforce: privileged
