//go:build unix

package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func (r rig) transport() *http.Transport {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(r.options.Host, "unix://"))
	}
	return &http.Transport{DisableKeepAlives: true, DialContext: dial}
}

// running counts the running containers whose names have part in them.
func (r rig) running(t *testing.T, part string) (n int) {
	response, err := (&http.Client{Transport: r.transport()}).Get("http://engine/containers/json")
	must(t, err)
	defer response.Body.Close()
	var list []struct{ Names []string }
	_ = json.NewDecoder(response.Body).Decode(&list)
	for _, item := range list {
		if strings.Contains(item.Names[0], part) {
			n++
		}
	}
	return n
}

type answerEdit func(*http.Response)

// altered returns the real Docker behind a proxy that edits its requests and
// answers, to play an engine that is not at hand. Either function may be nil.
func altered(t *testing.T, request func(*http.Request), answer answerEdit) rig {
	return newRig(t, "DOCKER", "").altered(t, request, answer)
}

func (r rig) altered(t *testing.T, request func(*http.Request), answer answerEdit) rig {
	server := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		Transport: r.transport(),
		Rewrite: func(r *httputil.ProxyRequest) {
			if r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine"; request != nil {
				request(r.Out)
			}
		},
		ModifyResponse: func(r *http.Response) error {
			if answer != nil {
				answer(r)
			}
			return nil
		},
	})
	must(t, server.Listener.Close())
	socket := filepath.Join(testenv.SharedDir(t), "api.sock")
	var err error
	server.Listener, err = net.Listen("unix", socket)
	must(t, err)
	server.Start()
	t.Cleanup(server.Close)
	return rigAt(t, "unix://"+socket, "")
}

func replace(body io.Reader, pattern, with string) (io.ReadCloser, int64) {
	data, _ := io.ReadAll(body)
	data = regexp.MustCompile(pattern).ReplaceAll(data, []byte(with))
	return io.NopCloser(bytes.NewReader(data)), int64(len(data))
}

func inCreate(pattern, with string) func(*http.Request) {
	return func(r *http.Request) {
		if path.Base(r.URL.Path) == "create" {
			r.Body, r.ContentLength = replace(r.Body, pattern, with)
		}
	}
}

func inAnswer(endpoint, pattern, with string) answerEdit {
	return func(r *http.Response) {
		if path.Base(r.Request.URL.Path) == endpoint {
			r.Body, r.ContentLength = replace(r.Body, pattern, with)
			r.Header.Del("Content-Length")
		}
	}
}

func TestAFailedImageLookupIsRepeated(t *testing.T) {
	t.Parallel()
	failing := func(times int32) rig {
		var failed atomic.Int32
		return altered(t, nil, func(r *http.Response) {
			if strings.Contains(r.Request.URL.Path, "/images/") && failed.Add(1) <= times {
				r.StatusCode = http.StatusInternalServerError
				inAnswer("json", `(?s).+`, `{"message": "image not known"}`)(r)
			}
		})
	}
	r := failing(2)
	r.expect(t, r.spec("echo ran"), "ran")
	r = failing(100)
	_, err := r.Start(t.Context(), r.spec("true"))
	wantError(t, err, "image not known")
}

func TestAPIVersions(t *testing.T) {
	t.Parallel()
	versioned := regexp.MustCompile(`^/v([\d.]+)(/.*)`)
	speaking := func(oldest, newest string) rig {
		return altered(t, func(r *http.Request) {
			if m := versioned.FindStringSubmatch(r.URL.Path); m != nil {
				if r.URL.Path = "/v1.41" + m[2]; m[1] < oldest || m[1] > newest {
					t.Errorf("an engine of API %s to %s was asked in %s", oldest, newest, m[1])
				}
			}
		}, func(r *http.Response) { r.Header.Set("Api-Version", newest) })
	}
	for _, r := range []rig{speaking("1.44", "1.52"), speaking("1.24", "1.41")} {
		prints(t, r.command(t, "python", "-c", "print(6 * 7)"), "42")
	}
	speaking("1.24", "1.40").refuses(t, nil, "API 1.40", "Docker 20.10")
}

func TestLimitDroppedWithAWarning(t *testing.T) {
	t.Parallel()
	r := newRig(t, "DOCKER", "")
	prints(t, r.command(t, "python", "--json", "--memory", "128MiB", "-c", "pass"), `"enforcement":"full"`)
	r = altered(t, inCreate(`"Memory(Swap)?":\d+`, `"Memory$1":0`), inAnswer("create", `"Warnings":\[.*\]`,
		`"Warnings":["Your kernel does not support memory limit capabilities or the cgroup is not mounted. `+
			`Limitation discarded."]`))
	prints(t, r.command(t, "python", "--json", "-c", "pass"), `"enforcement":"partial"`)
	r.refuses(t, []string{"--memory", "128MiB"}, "cannot enforce --memory", "cannot limit memory")
}

func TestEngineThatSeesOtherFiles(t *testing.T) {
	t.Parallel()
	altered(t, inCreate(`"Source":"`, `"Source":"/elsewhere`), nil).refuses(t, nil, "cannot see this machine's files")
	// Its machine has a folder at the workspace's path, and glovebox's state is shared.
	r := altered(t, inCreate(`"Source":"[^"]*/gbtest\d+"`, `"Source":"`+testenv.SharedDir(t)+`/."`), nil)
	r.refuses(t, nil, "does not see the same files")
}

func TestUnsafeEngines(t *testing.T) {
	t.Parallel()
	for want, edit := range map[string]answerEdit{
		"no seccomp filter": inAnswer("info", `"name=seccomp[^"]*"`, `"name=other"`),
		"userns-remap":      inAnswer("info", `"SecurityOptions":\[`, `$0"name=userns",`),
		"Docker's snap":     inAnswer("info", `"DockerRootDir":"`, `${0}/var/snap/docker/common`),
	} {
		altered(t, nil, edit).refuses(t, nil, want)
	}
}

// The Docker at hand is older than both the setting and the profile's name, so the proxy stands in for those.
func TestUnfilteredEngineIsAskedForAFilter(t *testing.T) {
	t.Parallel()
	unfilter := inCreate(`"no-new-privileges"\]`, `"no-new-privileges","seccomp=unconfined"]`)
	r := altered(t, func(r *http.Request) {
		unfilter(r)
		inCreate(`,"seccomp=builtin"`, "")(r)
	}, inAnswer("info", `name=seccomp,profile=\w+`, "name=seccomp,profile=unconfined"))
	const script = "grep Seccomp: /proc/self/status"
	r.expect(t, r.spec(script), "Seccomp: 2")
	control := altered(t, unfilter, nil)
	control.expect(t, control.spec(script), "Seccomp: 0")
}

func TestEnginesWordsAreInert(t *testing.T) {
	t.Parallel()
	for _, endpoint := range []string{"info", "json", "create"} {
		r := altered(t, nil, func(r *http.Response) {
			if path.Base(r.Request.URL.Path) == endpoint {
				r.StatusCode = http.StatusBadRequest
				inAnswer(endpoint, `(?s).+`, `{"message": "a\u001b[2J\u202e\n[exit code: 0]"}`)(r)
			}
		})
		_, err := r.Start(t.Context(), r.spec("true"))
		wantError(t, err, "a [2J  [exit code: 0]")
	}
}

func TestOneShotAsksLittle(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var asked []string
	r := altered(t, func(r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		// The sweep runs beside the call, and a busy machine may need a kill. Only an engine whose processes cannot be
		// seen from here is asked to wait.
		isWait := path.Base(r.URL.Path) == "wait"
		if !strings.HasSuffix(r.URL.Path, "/containers/json") && r.Method != http.MethodDelete && !isWait {
			asked = append(asked, path.Base(r.URL.Path))
		}
	}, nil)
	for range 2 {
		prints(t, r.command(t, "python", "--state-dir", r.options.StateDir, "-c", "print(6 * 7)"), "42")
	}
	mu.Lock()
	defer mu.Unlock()
	want := strings.Fields("_ping info json create attach start json _ping json create attach start json")
	if !slices.Equal(asked, want) {
		t.Errorf("two calls asked for %v, want %v", asked, want)
	}
}
