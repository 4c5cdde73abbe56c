# Under network_policy = true this is what confines a sandbox, so add no policy that allows these Pods anything.
# Otherwise it is a second barrier: a sandbox closes its own IP sockets before any program runs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: glovebox-sandboxes
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: glovebox
      app.kubernetes.io/component: sandbox
  policyTypes: [Ingress, Egress]
