apiVersion: apps/v1
kind: Deployment
metadata:
  name: glovebox
spec:
  # Each replica passes a call about another's job on to it. config.toml says how they find each other.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: glovebox
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: glovebox
        app.kubernetes.io/component: server
    spec:
      serviceAccountName: glovebox
      enableServiceLinks: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/component: server}}
      terminationGracePeriodSeconds: 680 # the pause below, drain_time, and time to clean up
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: localhost/glovebox-server:dev
          args: [serve, --listen, ":8080", --config, /etc/glovebox/config.toml]
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            # The cluster deletes the sandboxes when this Pod goes.
            - {name: GLOVEBOX_OWNER_POD, value: $(POD_NAMESPACE)/$(POD_NAME)/$(POD_UID)}
          ports:
            - {name: http, containerPort: 8080}
          lifecycle:
            # The Service takes a moment to stop sending calls, which a server that had begun to drain would refuse.
            preStop: {sleep: {seconds: 5}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/glovebox, readOnly: true}
            - {name: tokens, mountPath: /run/glovebox/tokens, readOnly: true}
            - {name: workspaces, mountPath: /workspaces}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: glovebox}}
        - {name: tokens, secret: {secretName: glovebox-tokens, defaultMode: 0440}}
        - {name: workspaces, persistentVolumeClaim: {claimName: workspaces}}
        - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: glovebox
spec:
  selector:
    app.kubernetes.io/name: glovebox
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: 8080, targetPort: http}
