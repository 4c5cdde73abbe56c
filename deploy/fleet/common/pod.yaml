# The Pod that holds many sandboxes. This is merged into the Job and the Deployment alike.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      # Label and taint the nodes that are for grading alone.
      nodeSelector: {glovebox.sh/fleet: "true"}
      tolerations:
        - {key: glovebox.sh/fleet, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: glovebox
          image: localhost/glovebox-fleet:dev
          env:
            - {name: GLOVEBOX_CONFIG, value: /etc/glovebox/config.toml}
            - {name: CORES, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
          resources:
            # Allow each core the memory in config.toml, and 1 GiB for glovebox and its spares.
            requests: {cpu: "4", memory: 5Gi}
            limits: {memory: 5Gi}
          securityContext:
            # Only ../start has these. It runs glovebox as user 65532, with no capability.
            runAsUser: 0
            capabilities: {drop: [ALL], add: [SYS_ADMIN, CHOWN, SETUID, SETGID, SETPCAP]}
            readOnlyRootFilesystem: true
            # The runtimes' own profiles refuse the mounts that make a sandbox. Each sandbox has a filter of its own.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: config, mountPath: /etc/glovebox, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/glovebox}
      volumes:
        - {name: config, configMap: {name: fleet}}
        - {name: tmp, emptyDir: {}}
        - {name: state, emptyDir: {}}
