//go:build linux

package main

import (
	"os"
	"os/exec"
	"strings"
	"time"
)

const barePython = "Bare `python3 -`"

func (b *bench) latency() {
	b.oneCall()
	b.closeServers()
	b.backToBack()
	b.closeServers()
	b.importingAhead()
}

func (b *bench) oneCall() {
	ways := []*way{{name: barePython, run: b.piped(oneLiner, b.python, "-"), rest: briefRest}}
	for _, backend := range b.backends {
		warm := b.serve(backend).python(oneLiner)
		cold := b.serve(backend, "--pool", "0").python(oneLiner)
		oneShot := b.piped(oneLiner, b.glovebox(backend, "python")...)
		rest, slow := restAfter[backend], backend == "docker"
		ways = append(ways,
			&way{name: label(backend, "MCP, spare ready"), run: warm, rest: rest},
			&way{name: label(backend, "MCP, no spare"), run: cold, rest: rest, slow: slow},
			&way{name: label(backend, "one-shot command"), run: oneShot, rest: rest, slow: slow})
	}
	ways = append(ways,
		&way{name: "bubblewrap", run: b.piped(oneLiner, b.bubblewrap(b.python, "-")...), rest: briefRest},
		&way{name: "Codex's sandbox", run: b.piped(oneLiner, b.codex(b.python, "-")...), rest: briefRest})

	addSlow := func(name string, argv ...string) {
		ways = append(ways, &way{name: name, run: b.piped(oneLiner, argv...), rest: 4 * briefRest, slow: true})
	}
	addSlow("sandbox-runtime (`srt`)", "srt", b.python, "-")
	if b.hasDocker {
		lasting := exec.Command("docker", "run", "--detach", "--rm", "--network=none", *image, "sleep", "3600")
		id := strings.TrimSpace(string(check(lasting.Output())))
		defer func() { _ = exec.Command("docker", "kill", id).Run() }()
		addSlow("`docker exec`, one container for every call", "docker", "exec", "-i", id, "python3", "-")
		addSlow("`docker run --rm`", b.engineRun("docker", "python3", "-")...)
		addSlow("`docker run --rm`, default network, no workspace",
			"docker", "run", "--rm", "-i", *image, "python3", "-")
		addSlow("`podman run --rm`", b.engineRun("podman", "python3", "-")...)
	}

	ways = compare("A one-line program", ways...)
	if *chart != "" {
		must(os.WriteFile(*chart, draw(ways), 0o644))
	}
}

func (b *bench) backToBack() {
	ways := []*way{{name: barePython, run: b.piped(oneLiner, b.python, "-")}}
	for _, backend := range b.backends {
		ways = append(ways, &way{name: label(backend, "MCP"), run: b.serve(backend).python(oneLiner)})
	}
	for _, w := range ways {
		must(w.run())
		time.Sleep(time.Second) // Each starts with a full pool.
		for range 3 * *runs {
			w.measure()
		}
	}
	report("One-line programs back to back, outrunning the pool", ways)
}

func (b *bench) importingAhead() {
	ways := []*way{{name: barePython, run: b.piped(pandas, b.fullPython, "-"), slow: true}}
	for _, backend := range b.backends {
		if backend == "native" {
			continue // Its interpreter has no packages here.
		}
		ways = append(ways, &way{
			name: label(backend, "MCP, `--preload pandas`"),
			run:  b.serve(backend, "--preload", "pandas").python(pandas),
			rest: 1200 * time.Millisecond,
			slow: true,
		})
	}
	if b.hasDocker {
		run := b.piped(pandas, b.engineRun("docker", "python3", "-")...)
		ways = append(ways, &way{name: "`docker run --rm`", run: run, rest: briefRest, slow: true})
	}
	compare("A pandas one-liner", ways...)
}
