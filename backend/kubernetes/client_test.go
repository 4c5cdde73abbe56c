package kubernetes

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// A real API server gives these answers only now and then.
func TestLaunchOutlastsPassingFaults(t *testing.T) {
	const (
		failure = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":%q,"code":%d}`
		pod     = `{"metadata":{"name":"p","resourceVersion":%q},"spec":{"containers":[{}]},` +
			`"status":{"containerStatuses":[{"name":"sandbox","state":{%q:{}}}]}}`
	)
	type step struct {
		request string
		code    int
		body    string
	}
	script := make(chan step, 5)
	script <- step{"POST ", 409, fmt.Sprintf(failure, "Conflict", 409)}
	script <- step{"POST ", 201, fmt.Sprintf(pod, "1", "waiting")}
	script <- step{"GET 1", 200, `{"type":"ERROR","object":` + fmt.Sprintf(failure, "Expired", 410) + `}`}
	script <- step{"GET ", 200, fmt.Sprintf(pod, "2", "waiting")}
	script <- step{"GET 2", 200, `{"type":"MODIFIED","object":` + fmt.Sprintf(pod, "3", "running") + `}`}
	close(script)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if filepath.Base(r.URL.Path) == "events" {
			return
		}
		next := <-script
		if got := r.Method + " " + r.URL.Query().Get("resourceVersion"); got != next.request {
			t.Errorf("got %q, want %q", got, next.request)
			next.code = 500
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(next.code)
		fmt.Fprint(w, next.body)
	}))
	defer server.Close()

	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], "+
		"clusters: [{name: c, cluster: {server: %q}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte("\uFEFF# mock\r\n"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	api := must(newClient(Options{Kubeconfig: kubeconfig, Namespace: "n"}))
	if got, err := api.launch(t.Context(), &corev1.Pod{}); err != nil || got.ResourceVersion != "3" {
		t.Fatalf("got %v, %v", got, err)
	}

	server.Close()
	_, err := api.launch(t.Context(), &corev1.Pod{})
	wantError(t, err, "cannot reach the Kubernetes API")
}
