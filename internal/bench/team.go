//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// team compares the team server with batch. Each has its default mode and as many calls at a time as there are cores,
// and is timed from its start to its exit.
func (b *bench) team() {
	backend, timesEach := b.backends[0], 10**runs
	count := runtime.NumCPU() * timesEach
	b.pythonBatch(backend, oneLiner, 10) // Neither is to pay for filling the state folder's caches.
	baseline := b.pythonBatch(backend, oneLiner, count).perSecond
	began := time.Now()
	url, token, stop := b.serveTeam(backend)
	defer stop()

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: runtime.NumCPU()}}
	body := check(json.Marshal(object{"code": oneLiner}))
	call := func() error {
		request := check(http.NewRequest("POST", url+"/v1/tools/python", bytes.NewReader(body)))
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if result := check(io.ReadAll(response.Body)); !bytes.Contains(result, []byte(strconv.Quote(answer))) {
			return fmt.Errorf("the server answered %.300s", result)
		}
		return nil
	}
	onEveryCore(timesEach, call)
	stop()
	row := rateTable("One-line programs on `"+backend+"`", "`batch`", baseline)
	row("`serve --listen`, over REST", float64(count)/time.Since(began).Seconds())
}

// serveTeam starts a team server with one tenant, and waits until it listens.
func (b *bench) serveTeam(backend string) (url, token string, stop func()) {
	token, config := rand.Text(), filepath.Join(b.dir, "team.toml")
	const text = "full_enforcement = %t\n[tenants.bench]\nworkspace = %q\ntoken_env = 'BENCH_TOKEN'\n"
	must(os.WriteFile(config, fmt.Appendf(nil, text, backend == "native", b.newFolder("tenant")), 0o644))
	cmd := b.command(b.glovebox(backend, "serve", "--config", config, "--listen", "127.0.0.1:0")...)
	cmd.Env = append(os.Environ(), "BENCH_TOKEN="+token)
	stderr := bufio.NewScanner(check(cmd.StderrPipe()))
	must(cmd.Start())
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	var said []string
	for stderr.Scan() {
		if _, rest, listening := strings.Cut(stderr.Text(), "listening url="); listening {
			return strings.Fields(rest)[0], token, stop
		}
		said = append(said, stderr.Text())
	}
	stop()
	panic("the team server did not start: " + strings.Join(said, "\n"))
}
