package compat

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

const aliceToken = "a-token-of-sixteen-characters"

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// newOperator returns a user who has a release's config as config.toml, and every file and variable that it names.
// The certificate is that of origin, which reports the length of the header X-Key.
func newOperator(t *testing.T, release, config string) (u user, origin *httptest.Server) {
	origin = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "the key has ", len(r.Header.Get("X-Key")), " characters")
	}))
	t.Cleanup(origin.Close)
	key, err := x509.MarshalPKCS8PrivateKey(origin.TLS.Certificates[0].PrivateKey)
	must(t, err)

	settings := strings.ReplaceAll(read(t, release, config), "ORIGIN", origin.Listener.Addr().String())
	u = newUser(t)
	u.env = append(u.env, "API_KEY=0123456789", "CI_TOKEN=another-"+aliceToken)
	for name, text := range map[string]string{
		"config.toml":         settings,
		"cert.pem":            asPEM("CERTIFICATE", origin.Certificate().Raw),
		"key.pem":             asPEM("PRIVATE KEY", key),
		"token":               aliceToken,
		"secret":              "another secret",
		"ws/.env":             "hidden",
		"ws/requirements.txt": "",
		"data/table":          "readable",
		"out/earlier":         "",
	} {
		path := filepath.Join(u.dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return u, origin
}

// TestLocalConfigAndAuditLog makes calls under a release's config, and has them appended to that release's audit log
// of the same calls.
func TestLocalConfigAndAuditLog(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, release string) {
		// The config sets limits, which a container can always enforce.
		backend := testenv.Backend(t, "docker")
		u, origin := newOperator(t, release, "local.toml")
		keep(t, release, "audit.jsonl", "")
		released := read(t, release, "audit.jsonl")
		must(t, os.WriteFile(filepath.Join(u.dir, "audit.jsonl"), []byte(released), 0o600))

		const obeysConfig = `import os
open("../out/new", "w").close()
print(open("../data/table").read(), os.environ["COLOUR"], flush=True)
open(".env").read()`
		for _, call := range []struct {
			arguments []string
			prints    string
		}{
			{[]string{"python", "-c", obeysConfig}, "readable blue\n"},
			{[]string{"python", "--timeout", "50ms", "-c", "import time; time.sleep(300)"}, "timed out"},
			{[]string{"http", "--secret", "api", origin.URL}, "the key has 14 characters"},
			{[]string{"http", "http://denied.invalid"}, "denied.invalid"},
		} {
			arguments := slices.Concat(call.arguments, backend, []string{"--config", "config.toml"})
			out, _ := u.command(arguments...).CombinedOutput()
			if !strings.Contains(string(out), call.prints) {
				t.Errorf("%q printed %q, want %q", call.arguments, out, call.prints)
			}
		}

		added, kept := strings.CutPrefix(read(t, u.dir, "audit.jsonl"), released)
		if !kept {
			t.Fatal("the release's lines were changed")
		}
		keep(t, release, "audit.jsonl", added)
		for _, broken := range breaks(describeLog(t, released), describeLog(t, added)) {
			t.Error(broken)
		}
	})
}

// variesByRun matches the fields of an audit line of which only the type must stay.
var variesByRun = regexp.MustCompile(`\.(time|id|runId|durationMs|imageDigest|target|reason|enforcement)$`)

func describeLog(t *testing.T, log string) facts {
	found := facts{}
	var describe func(subject string, value any)
	describe = func(subject string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, field := range value {
				describe(subject+"."+name, field)
			}
		case []any:
			for _, item := range value {
				describe(subject+"[]", item)
			}
		default:
			found.add(subject, "is a %T", value)
			if !variesByRun.MatchString(subject) {
				found.add(subject, "is %v", value)
			}
		}
	}
	for i, line := range slices.Collect(strings.Lines(log)) {
		var fields any
		must(t, json.Unmarshal([]byte(line), &fields))
		describe(fmt.Sprint("line ", i+1), fields)
	}
	return found
}

func TestTeamConfigAndRoutes(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, release string) {
		backend := testenv.Backend(t, "docker")
		u, origin := newOperator(t, release, "team.toml")
		server := u.command(append([]string{"serve", "--config", "config.toml"}, backend...)...)
		var log tail.Buffer
		server.Stderr = &log
		must(t, server.Start())
		defer func() {
			_ = server.Process.Signal(os.Interrupt)
			_ = server.Wait()
			t.Logf("the server said:\n%s", &log)
		}()
		url := ""
		testenv.Await(t, "the server listens", func() bool {
			url = regexp.MustCompile(`https://127\.0\.0\.1:\d+`).FindString(log.String())
			return url != ""
		})

		client := http.Client{Transport: testenv.Bearer{Token: aliceToken, Next: origin.Client().Transport}}
		response, err := client.Get(url + "/v1/openapi.json")
		must(t, err)
		defer response.Body.Close()
		document, err := io.ReadAll(response.Body)
		must(t, err)
		check(t, release, "routes.txt", describeRoutes(t, document))
	})
}

// describeRoutes reads the OpenAPI document, which the server's own tests hold to the routes that it serves.
func describeRoutes(t *testing.T, document []byte) facts {
	var api struct {
		Paths map[string]map[string]json.RawMessage
	}
	must(t, json.Unmarshal(document, &api))
	found := facts{}
	for path, methods := range api.Paths {
		delete(methods, "parameters")
		for method, text := range methods {
			var operation struct {
				Responses map[string]any
				// Security is empty, rather than absent, where no token is needed.
				Security *[]any
			}
			must(t, json.Unmarshal(text, &operation))
			route := strings.ToUpper(method) + " " + path
			for status := range operation.Responses {
				found.add(route, "answers %s", status)
			}
			if operation.Security == nil || len(*operation.Security) > 0 {
				found.add(route, "requires a token")
			}
		}
	}
	return found
}
