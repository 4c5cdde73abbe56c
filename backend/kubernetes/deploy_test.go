package kubernetes

import (
	"bufio"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func (f fixture) command(name string, args ...string) string {
	f.Helper()
	cmd := exec.Command(name, args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "DOCKER_BUILDKIT=0"), &stderr
	out, err := cmd.Output()
	if err != nil {
		f.Fatalf("%s %v: %v\n%s%s", name, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (f fixture) kubectlArgs(args string) []string {
	return append([]string{"--kubeconfig", testenv.Need(f, "KUBE_ADMIN"), "--cache-dir", ""}, strings.Fields(args)...)
}

func (f fixture) kubectl(args string) string {
	f.Helper()
	return f.command(testenv.Need(f, "KUBECTL"), f.kubectlArgs(args)...)
}

func (f fixture) write(path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		f.Fatal(err)
	}
}

// loadImage gives the nodes the last stage of one of the repository's Dockerfiles, on the tests' Python image if it has
// a base. No registry has a Go image for the first stage, so the binary is built out here.
func (f fixture) loadImage(dockerfile, name string) (tag string) {
	dir, tag := f.TempDir(), strings.ToLower(rand.Text())
	f.command("go", "build", "-o", dir+"/glovebox", "../../cmd/glovebox")
	f.command("cp", "-r", "../../deploy", dir)
	recipe := string(must(os.ReadFile("../../" + dockerfile)))
	f.write(dir+"/Dockerfile", "ARG BASE="+f.image+"\nFROM "+f.image+" AS build\nLABEL test="+tag+"\nCOPY glovebox /\n"+
		recipe[strings.LastIndex(recipe, "FROM "):])
	docker, image := []string{"--config", dir, "--host", testenv.Need(f, "DOCKER")}, name+":"+tag
	f.command("docker", append(docker, "build", "--network", "host", "--tag", image, dir)...)
	f.command("docker", append(docker, "save", "--output", dir+"/image.tar", image)...)
	f.command("docker", append(docker, "rmi", image)...)
	f.command("docker", append(docker, "image", "prune", "--force", "--filter", "label=test="+tag)...)
	f.command("../../.ci/cluster", "load", filepath.Dir(f.opts.Mount), dir+"/image.tar")
	return tag
}

// deploy follows docs/kubernetes.md, and returns the names of the server's Pods.
func (f fixture) deploy(token string) []string {
	dir := f.TempDir()
	if err := os.CopyFS(dir+"/deploy", os.DirFS("../../deploy")); err != nil || os.Mkdir(dir+"/site", 0o755) != nil {
		f.Fatal("cannot copy the manifests:", err)
	}
	tag := f.loadImage("deploy/Dockerfile", "localhost/test-server")
	// No index should be asked for a package; the rule is there in case one is.
	config := "deny_net = ['pypi.org']\n" + string(must(os.ReadFile(dir+"/deploy/config.toml")))
	f.write(dir+"/site/config.toml", strings.NewReplacer(defaultImage, f.image, "pool = 4", "pool = 1").Replace(config))
	f.write(dir+"/site/kustomization.yaml", `namespace: glovebox
resources: [../deploy]
images:
  - {name: localhost/glovebox-server, newName: localhost/test-server, newTag: "`+tag+`"}
configMapGenerator:
  - {name: glovebox, behavior: replace, files: [config.toml]}
`)
	f.Cleanup(func() {
		if f.Failed() {
			f.Log(f.kubectl("logs --tail 20 --selector app.kubernetes.io/component=server"))
		}
		f.kubectl("delete --ignore-not-found --wait=false deployment/glovebox secret/glovebox-tokens")
		_ = os.RemoveAll(filepath.Join(f.opts.Mount, "ci"))
	})
	f.kubectl("create secret generic glovebox-tokens --from-literal=ci=" + token)
	f.kubectl("apply --warnings-as-errors -k " + dir + "/site")
	f.kubectl("rollout status --timeout 4m deployment/glovebox")
	return f.servers()
}

// servers lists the server's Pods that are not on their way out.
func (f fixture) servers() (names []string) {
	table := f.kubectl("get pods --no-headers --selector app.kubernetes.io/component=server")
	for line := range strings.Lines(table) {
		if strings.Contains(line, " Running ") {
			names = append(names, strings.Fields(line)[0])
		}
	}
	return names
}

// A replica is one of the server's Pods, as a client reaches it.
type replica struct {
	fixture
	url string
}

func (f fixture) reach(pod string) replica {
	forward := exec.CommandContext(f.Context(), testenv.Need(f, "KUBECTL"),
		f.kubectlArgs("port-forward --address 127.0.0.1 pod/"+pod+" :8080")...)
	output := bufio.NewReader(must(forward.StdoutPipe()))
	if err := forward.Start(); err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = forward.Wait() })
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(must(output.ReadString('\n')))
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return replica{f, "http://" + address}
}

// send may be called from any goroutine. A failure is an answer with no status.
func (r replica) send(token, method, path, body string) (status int, answer string) {
	request := must(http.NewRequestWithContext(r.Context(), method, r.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// checkReplicas asks one replica about the other's job, and then replaces both while one has a call under way.
func (f fixture) checkReplicas(token string, one, other replica) {
	call := func(to replica, tool, arguments string) string {
		_, answer := to.send(token, "POST", "/v1/tools/"+tool, arguments)
		return answer
	}
	var job struct{ JobID string }
	_ = json.Unmarshal([]byte(call(one, "exec", `{"command": "sleep 600", "run_in_background": true}`)), &job)
	if answer := call(other, "job_kill", `{"job_id": "`+job.JobID+`"}`); !strings.Contains(answer, "killed") {
		f.Errorf("another replica answered %s about the job %q", answer, job.JobID)
	}

	const command = "touch started; until [ -e finish ]; do sleep 0.1; done; echo finished"
	underWay := make(chan string, 1)
	go func() { underWay <- call(one, "exec", `{"command": "`+command+`", "timeout_ms": 300000}`) }()
	testenv.Await(f, "the call to start", func() bool {
		status, _ := other.send(token, "GET", "/v1/files/started", "")
		return status == http.StatusOK
	})
	f.kubectl("rollout restart deployment/glovebox")
	f.kubectl("rollout status --timeout 4m deployment/glovebox")
	testenv.Await(f, "the old replica to drain", func() bool {
		status, _ := one.send("", "GET", "/readyz", "")
		return status == http.StatusServiceUnavailable
	})
	f.reach(f.servers()[0]).send(token, "PUT", "/v1/files/finish", "")
	if answer := <-underWay; !strings.Contains(answer, `finished\n`) {
		f.Errorf("the call that was under way got %s", answer)
	}
}

func TestDeployedServer(t *testing.T) {
	testenv.Extended(t)
	t.Parallel()
	f, token := newFixture(t), rand.Text()
	pods := f.deploy(token)
	one, other := f.reach(pods[0]), f.reach(pods[1])
	request := func(token, method, path, body string, want int) string {
		t.Helper()
		status, answer := one.send(token, method, path, body)
		if status/100 != want/100 || want >= 400 && status != want {
			t.Fatalf("%s %s: %d %s", method, path, status, answer)
		}
		return answer
	}
	python := func(code string) (stdout struct{ Text, SpillPath string }) {
		t.Helper()
		answer := request(token, "POST", "/v1/tools/python", fmt.Sprintf(`{"code": %q}`, code), 200)
		if json.Unmarshal([]byte(answer), &struct{ Stdout any }{&stdout}) != nil ||
			!strings.Contains(answer, `"exitCode":0`) || !strings.Contains(answer, `"backend":"kubernetes"`) {
			t.Fatalf("%.2000s", answer)
		}
		return stdout
	}

	request("not-"+token, "GET", "/v1/files/in.txt", "", 401)
	request(token, "PUT", "/v1/files/in.txt", "数据", 200)
	spill := python(`open("out.txt", "w").write(open("in.txt").read() * 2); print("x" * 99999)`).SpillPath
	if got := request(token, "GET", "/v1/files/out.txt", "", 200); got != "数据数据" {
		t.Errorf("out.txt holds %q", got)
	}
	if got := request(token, "GET", "/v1/files/"+spill, "", 200); got != strings.Repeat("x", 99999)+"\n" {
		t.Errorf("the spill file %q has %d bytes", spill, len(got))
	}
	got := python(fmt.Sprintf(`import os
print(len(open(%q).read()), os.listdir("/workspaces/.glovebox"), os.path.exists("/run/glovebox"))`, spill)).Text
	if got != "100000 ['tenants'] False\n" {
		t.Errorf("a later program printed %q", got)
	}
	got = request(token, "POST", "/v1/tools/python", `{"code": "pass", "packages": ["app"]}`, 403)
	if !strings.Contains(got, "no network for an installer") {
		t.Errorf("asking for a package gave %s", got)
	}
	log := f.kubectl("logs " + pods[0])
	if !strings.Contains(log, `"tenant":"ci"`) || strings.Contains(log, token) {
		t.Errorf("want an audit line for the tenant, and no token:\n%s", log)
	}

	f.checkReplicas(token, one, other)

	server := f.servers()[0]
	await := func(spares bool) {
		t.Helper()
		testenv.Await(t, fmt.Sprint("the server has spares: ", spares), func() bool {
			owners := f.kubectl("get pods --output jsonpath={..ownerReferences[*].name}")
			return strings.Contains(owners, server) == spares
		})
	}
	await(true)
	f.kubectl("delete --wait=false deployment/glovebox")
	await(false)
}
