apiVersion: apps/v1
kind: Deployment
metadata:
  name: grader
  labels: {app.kubernetes.io/component: grader}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: glovebox-fleet}
  template:
    metadata:
      labels: {app.kubernetes.io/name: glovebox-fleet}
    spec:
      terminationGracePeriodSeconds: 200 # the pause below, drain_time, and time to clean up
      securityContext: {fsGroup: 65532} # for the tokens
      containers:
        - name: glovebox
          args: [serve, "--listen=:8080", "--max-running=$(CORES)", --audit-log=-]
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            # The Service takes a moment to stop sending calls, which a server that had begun to drain would refuse.
            preStop: {sleep: {seconds: 5}}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: tokens, mountPath: /run/glovebox/tokens, readOnly: true}
      volumes:
        - {name: tokens, secret: {secretName: glovebox-tokens, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: grader
spec:
  selector: {app.kubernetes.io/name: glovebox-fleet}
  ports:
    - {name: http, port: 8080, targetPort: http}
