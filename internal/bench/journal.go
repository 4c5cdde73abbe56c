//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// journal measures the work that changes many files, or large ones.
func (b *bench) journal() {
	backend := b.backends[0]
	s := b.serve(backend)
	b.fill("small", 3000)
	b.timedInside(s, "`rm -r` of 3,000 files", "rm -r small", func() { b.fill("small", 3000) })
	b.fill("large", 100_000)
	b.timedInside(s, "`mv` of a folder of 100,000 files", "mv large moved", func() {
		must(os.Rename(filepath.Join(b.workspace, "moved"), filepath.Join(b.workspace, "large")))
	})
	b.npmInstall(backend)
	b.cellsWithADatabase(backend)

	table("`rm -r` and its undo, on `"+backend+"`", "Seconds", "Peak, MB", "Undo, seconds", "Undo's peak, MB")
	b.fill("medium", 10_000)
	for _, folder := range [][2]string{{"medium", "10,000"}, {"large", "100,000"}} {
		row := "| " + folder[1] + " files |"
		remove := b.glovebox(backend, "exec", "--", "rm", "-r", folder[0])
		for _, argv := range [][]string{remove, b.glovebox(backend, "undo")} {
			began := time.Now()
			peak := check(testenv.RunForPeak(b.command(argv...)))
			row += fmt.Sprintf(" %.2f | %.0f |", time.Since(began).Seconds(), peak)
		}
		fmt.Println(row)
		must(os.RemoveAll(filepath.Join(b.workspace, folder[0])))
	}
}

// fill makes a folder with that many files of 1 KiB, a hundred to a subfolder.
func (b *bench) fill(folder string, count int) {
	content := bytes.Repeat([]byte("x"), 1024)
	for i := 0; i < count; i += 100 {
		dir := b.newFolder(fmt.Sprint("workspace/", folder, "/", i))
		for j := range 100 {
			must(os.WriteFile(filepath.Join(dir, strconv.Itoa(j)), content, 0o644))
		}
	}
}

// timedInside compares a command as the shell that starts it sees it, without the sandbox's start and end.
func (b *bench) timedInside(s server, title, command string, reset func()) {
	script := "a=$(date +%s%N) && " + command + " && echo $(($(date +%s%N) - a))"
	outside, inside := &way{name: "Outside"}, &way{name: label(b.backends[0], "with undo")}
	note := func(w *way, printed string) {
		w.milliseconds = append(w.milliseconds, check(strconv.ParseFloat(strings.TrimSpace(printed), 64))/1e6)
		reset()
	}
	for range *runs {
		note(outside, string(check(b.command("sh", "-c", script).Output())))
		call := &mcp.CallToolParams{Name: "exec", Arguments: object{"command": script}}
		run, _ := check(s.CallTool(context.Background(), call)).StructuredContent.(object)
		printed, _ := run["stdout"].(object)
		note(inside, fmt.Sprint(printed["text"]))
	}
	report(title, []*way{outside, inside})
}

func (b *bench) npmInstall(backend string) {
	if _, err := exec.LookPath("npm"); err != nil {
		log.Printf("leaving out npm install: %v", err)
		return
	}
	const packages = 300
	registry := httptest.NewServer(http.HandlerFunc(servePackage))
	defer registry.Close()
	needs := object{}
	for i := range packages {
		needs[fmt.Sprint("p", i)] = "1.0.0"
	}
	manifest := check(json.Marshal(object{"name": "app", "dependencies": needs}))
	must(os.WriteFile(filepath.Join(b.workspace, "package.json"), manifest, 0o644))
	reset := func() {
		for _, name := range []string{"node_modules", "package-lock.json"} {
			must(os.RemoveAll(filepath.Join(b.workspace, name)))
		}
	}
	defer reset()
	// Each way has a cache of its own in its home, which its first run fills.
	install := []string{"npm", "install", "--no-audit", "--no-fund", "--no-update-notifier", "--registry", registry.URL}
	outside := func() error {
		cmd := b.command(install...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.newFolder("home")}
		return cmd.Run()
	}
	flags := []string{"--keep-home", "--allow-net", registry.Listener.Addr().String(), "--"}
	inside := func() error { return b.command(b.glovebox(backend, "exec", append(flags, install...)...)...).Run() }
	compare(fmt.Sprintf("`npm install` of %d packages of 20 files", packages),
		&way{name: "Outside", run: outside, reset: reset, slow: true},
		&way{name: label(backend, "with undo"), run: inside, reset: reset, slow: true})
}

// servePackage is a registry that has version 1.0.0 of every package.
func servePackage(w http.ResponseWriter, r *http.Request) {
	name, isArchive := strings.CutSuffix(r.URL.Path[1:], ".tgz")
	version := object{"name": name, "version": "1.0.0"}
	w.Header().Set("Cache-Control", "max-age=3600")
	if !isArchive {
		version["dist"] = object{"tarball": "http://" + r.Host + "/" + name + ".tgz"}
		must(json.NewEncoder(w).Encode(object{"name": name, "versions": object{"1.0.0": version}}))
		return
	}
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for i := range 20 {
		path, content := fmt.Sprintf("package/lib/%d.js", i), bytes.Repeat([]byte("// "+name+"\n"), 500)
		if i == 0 {
			path, content = "package/package.json", check(json.Marshal(version))
		}
		must(archive.WriteHeader(&tar.Header{Name: path, Mode: 0o644, Size: int64(len(content))}))
		check(archive.Write(content))
	}
	must(archive.Close())
	must(compressed.Close())
}

const opensADatabase = `
import sqlite3
db = sqlite3.connect("large.db")
db.execute("create table t(a)")
db.executemany("insert into t values (randomblob(1000000))", [()] * 300)
db.commit()`

func (b *bench) cellsWithADatabase(backend string) {
	plain, holding := b.serve(backend), b.serve(backend)
	must(holding.call("repl", object{"code": opensADatabase}, "")())
	sum := object{"code": "1 + 1"}
	compare("A `repl` cell, on `"+backend+"`",
		&way{name: "No file open", run: plain.call("repl", sum, "2\n"), rest: briefRest},
		&way{name: "A database of 300 MB open", run: holding.call("repl", sum, "2\n"), rest: briefRest})
	b.closeServers()
	must(os.Remove(filepath.Join(b.workspace, "large.db")))
}
