package kubernetes

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

var fleetLines = flag.Int("fleet-lines", 10000, "the length of the batch in TestFleet")

// A fleet is deploy/fleet in a namespace of its own, with a claim that is the folder data.
type fleet struct {
	fixture
	namespace, data, tag string
}

func (f fixture) newFleet(tag string) fleet {
	l := fleet{f, "fleet-" + strings.ToLower(rand.Text()[:8]), f.folder(), tag}
	f.kubectl("create namespace " + l.namespace + " --save-config")
	f.Cleanup(func() {
		if f.Failed() {
			f.Log(l.in("get pods --output wide"), "\n", l.in("logs --tail 10 --ignore-errors --selector !absent"))
		}
		f.kubectl("delete --wait=false --ignore-not-found namespace/" + l.namespace + " pv/" + l.namespace)
	})
	return l
}

func (l fleet) in(args string) string {
	l.Helper()
	return l.kubectl("--namespace " + l.namespace + " " + args)
}

// apply follows docs/fleet.md with one of the bases. The nodes are not labelled, and have two cores between them.
func (l fleet) apply(base, morePatches string) {
	dir := l.TempDir()
	if err := os.CopyFS(dir+"/deploy", os.DirFS("../../deploy")); err != nil || os.Mkdir(dir+"/site", 0o755) != nil {
		l.Fatal("cannot copy the manifests:", err)
	}
	fill := strings.NewReplacer("NAMESPACE", l.namespace, "DATA", l.data, "BASE", base, "TAG", l.tag).Replace
	l.write(dir+"/site/claim.yaml", fill(`apiVersion: v1
kind: PersistentVolume
metadata: {name: NAMESPACE}
spec:
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
  claimRef: {namespace: NAMESPACE, name: grading}
  hostPath: {path: DATA}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: grading}
spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
`))
	l.write(dir+"/site/kustomization.yaml", fill(`namespace: NAMESPACE
resources: [../deploy/fleet/BASE, claim.yaml]
images:
  - {name: localhost/glovebox-fleet, newName: localhost/test-fleet, newTag: "TAG"}
patches:
  - target: {labelSelector: app.kubernetes.io/component=grader}
    patch: |
      - {op: remove, path: /spec/template/spec/nodeSelector}
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 200m}
`+morePatches))
	l.kubectl("apply --warnings-as-errors -k " + dir + "/site")
}

// shards is a patch that runs a batch as so many Pods, each with so many jobs.
func shards(count, jobs int) string {
	return fmt.Sprintf(`      - {op: replace, path: /spec/completions, value: %[1]d}
      - {op: replace, path: /spec/template/spec/containers/0/args/2, value: --shard=$(JOB_COMPLETION_INDEX)/%[1]d}
      - {op: replace, path: /spec/template/spec/containers/0/args/5, value: --jobs=%[2]d}
`, count, jobs)
}

// writeCalls makes a batch in which every tenth submission is wrong.
func (l fleet) writeCalls(lines int) {
	var calls strings.Builder
	for i := range lines {
		code := "print(int(input()) * 2)"
		if i%10 == 0 {
			code = "print(-1)"
		}
		fmt.Fprintf(&calls, `{"id": %d, "tool": "grade", "arguments": {"code": %q, `+
			`"cases": [{"stdin": "%d", "stdout": "%d"}]}}`+"\n", i, code, i, 2*i)
	}
	l.write(l.data+"/calls.jsonl", calls.String())
}

func (l fleet) answers() (lines []string) {
	for _, file := range must(filepath.Glob(l.data + "/answers-*.jsonl")) {
		text, _ := os.ReadFile(file) // A batch that has resumed replaces its file.
		lines = slices.AppendSeq(lines, strings.Lines(string(text)))
	}
	return lines
}

func TestFleet(t *testing.T) {
	testenv.Extended(t)
	tag := newFixture(t).loadImage("deploy/fleet/Dockerfile", "localhost/test-fleet")
	for name, test := range map[string]func(fleet){
		"every line is answered once while Pods are deleted": testShards,
		"a Pod with less privilege refuses to start":         testLessPrivilege,
		"any replica grades, inside a full boundary":         testGraders,
		"a Pod's rate beside the host's":                     logRates,
	} {
		t.Run(name, func(t *testing.T) { test(newFixture(t).newFleet(tag)) })
	}
}

func testShards(l fleet) {
	lines := *fleetLines
	l.writeCalls(lines)
	l.apply("batch", shards(4, 1))
	deadline := time.Now().Add(30 * time.Minute)
	// The second Pod gets no time to stop, and its successor may start while it still runs.
	for i, how := range []string{"", "--force --grace-period 0", "", "--force --grace-period 0"} {
		for len(l.answers()) < lines*(i+1)/7 && time.Now().Before(deadline) {
			time.Sleep(200 * time.Millisecond)
		}
		shard := " --selector batch.kubernetes.io/job-completion-index=" + strconv.Itoa(i)
		if said := l.in("delete pod --wait=false --field-selector status.phase=Running " + how + shard); said == "" ||
			strings.HasPrefix(said, "No resources") {
			l.Errorf("shard %d had no Pod to delete", i)
		}
	}
	l.in("wait --for condition=Complete --timeout 30m job/batch")
	if nodes := l.in("get pods --output jsonpath={..nodeName}"); !strings.Contains(nodes, "node1") ||
		!strings.Contains(nodes, "node2") {
		l.Errorf("the Pods ran only on %s", nodes)
	}

	answered := make([]int, lines)
	for _, line := range l.answers() {
		var answer struct {
			ID     int
			Result struct {
				Verdict string
				Sandbox struct{ Enforcement string }
			}
		}
		err := json.Unmarshal([]byte(line), &answer)
		right := (answer.Result.Verdict == "passed") == (answer.ID%10 != 0)
		if err != nil || !right || answer.Result.Sandbox.Enforcement != "full" {
			l.Fatalf("%v: %s", err, line)
		}
		answered[answer.ID]++
	}
	if i := slices.IndexFunc(answered, func(times int) bool { return times != 1 }); i >= 0 {
		l.Fatalf("line %d was answered %d times", i, answered[i])
	}

	l.in(`patch job report --patch {"spec":{"suspend":false}}`)
	l.in("wait --for condition=Complete --timeout 2m job/report")
	report, rows := l.in("logs job/report"), strings.Count(string(must(os.ReadFile(l.data+"/report.csv"))), "\n")
	if l.Log(report); !strings.Contains(report, strconv.Itoa(lines*9/10)) || rows != lines+1 {
		l.Errorf("the report, of %d rows, does not count every answer", rows)
	}
}

func testLessPrivilege(l fleet) {
	const context = "      - {op: replace, path: /spec/template/spec/containers/0/securityContext/"
	const noRetries = "      - {op: replace, path: /spec/backoffLimitPerIndex, value: 0}\n"
	l.writeCalls(1)
	for patch, want := range map[string]string{
		"seccompProfile/type, value: RuntimeDefault}\n":                "cannot enforce",
		"capabilities/add, value: [CHOWN, SETUID, SETGID, SETPCAP]}\n": "securityContext",
	} {
		l.apply("batch", shards(1, 1)+noRetries+context+patch)
		l.in("wait --for condition=Failed --timeout 3m job/batch")
		if said := l.in("logs job/batch"); !strings.Contains(said, want) || len(l.answers()) > 0 {
			l.Errorf("with %s it answered %q, and said: %s", patch, l.answers(), said)
		}
		l.in("delete job/batch --cascade=foreground")
	}
}

func testGraders(l fleet) {
	token := rand.Text()
	l.in("create secret generic glovebox-tokens --from-literal=grader=" + token)
	l.apply("server", "      - {op: add, path: /spec/template/spec/terminationGracePeriodSeconds, value: 10}\n")
	l.in("rollout status --timeout 4m deployment/grader")
	// The server itself reads the token and the config, and the kubelet reaches its port.
	const look = `import os, socket
print(os.path.exists("/run/glovebox"), os.path.exists("/etc/glovebox"), socket.if_nameindex(),
      sum(name.isdigit() for name in os.listdir("/proc")) < 4)`
	pods := strings.Fields(l.in("get endpointslices --output jsonpath={..targetRef.name}"))
	if len(pods) != 2 {
		l.Fatalf("the Service leads to %q", pods)
	}
	for _, pod := range pods {
		replica := l.reach(pod + " --namespace " + l.namespace)
		for _, call := range []struct{ path, body, want string }{
			{"/run_code", fmt.Sprintf(`{"language": "python", "code": %q}`, look), `"False False [(1, 'lo')] True\n"`},
			{"/v1/tools/grade", `{"code": "print(1)", "cases": [{"stdout": "1"}]}`, `"enforcement":"full"`},
			{"/v1/tools/grade", `{"code": "b'x' * (200 << 20)", "memory": "64MiB"}`, `"verdict":"memory_limit"`},
		} {
			if _, answer := replica.send(token, "POST", call.path, call.body); !strings.Contains(answer, call.want) {
				l.Errorf("%s answered %s", call.body, answer)
			}
		}
		status := l.in("exec " + pod + " -- cat /proc/1/status")
		if !regexp.MustCompile(`(?s)Uid:\s65532.*CapPrm:\s0+\n.*CapBnd:\s0+\n`).MatchString(status) {
			l.Errorf("the server has kept a privilege:\n%s", status)
		}
	}
}

// logRates runs one batch in a Pod and then on the host, whose Python may be another version.
func logRates(l fleet) {
	l.writeCalls(*fleetLines / 10)
	l.apply("batch", shards(1, 2))
	l.in("wait --for condition=Complete --timeout 10m job/batch")
	l.Log("in a Pod:", l.in("logs job/batch"))
	onHost := l.command("sh", "-c", `"$@" 2>&1`, "sh", testenv.Binary(l), "batch", l.data+"/calls.jsonl", "--jobs=2",
		"--backend=native", "--memory=1GiB", "--config="+os.DevNull, "--state-dir="+l.TempDir(),
		"--workspace="+l.data+"/workspace", "--output="+l.data+"/host.jsonl")
	l.Log("on the host:", onHost)
}
