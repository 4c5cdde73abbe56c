# The claim "grading" holds calls.jsonl, the folder workspace, and an answers-N.jsonl for each shard.
apiVersion: batch/v1
kind: Job
metadata:
  name: batch
  labels: {app.kubernetes.io/component: grader}
spec:
  completionMode: Indexed
  completions: 8 # The number of shards. Change --shard with it.
  parallelism: 8
  backoffLimitPerIndex: 5
  # A shard's next Pod starts only when the last has gone. One that was told to stop has not failed.
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: Ignore, onExitCodes: {operator: In, values: [143]}}
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: glovebox
          args:
            - batch
            - /data/calls.jsonl
            - --shard=$(JOB_COMPLETION_INDEX)/8
            - --output=/data/answers-$(JOB_COMPLETION_INDEX).jsonl
            - --resume
            - --jobs=$(CORES)
            - --workspace=/workspace
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: data, mountPath: /workspace, subPath: workspace, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: grading}}
---
# Start this once the other is complete.
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  suspend: true
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: report
          image: localhost/glovebox-fleet:dev
          command: [sh, -c, glovebox report --csv /data/report.csv /data/answers-*.jsonl]
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: grading}}
