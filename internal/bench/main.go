//go:build linux

// Bench measures glovebox beside the other ways to run Python that are installed, and prints the tables of
// docs/performance.md. It downloads nothing.
//
//	go run ./internal/bench
//	go run ./internal/bench -only exec,undo -backends native
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/images"
)

var (
	only = flag.String("only", "latency,exec,suite,day,undo,protect,rate,team,grade,scale,idle,transfer,network,agent",
		"the parts to run")
	backends  = flag.String("backends", "native,oci,docker", "the backends to measure; some parts use only the first")
	runs      = flag.Int("runs", 15, "timings for each way; slow ways get a third of them")
	suiteTime = flag.Duration("suite", 5*time.Second, "how long the test suite should take outside a sandbox")
	lines     = flag.Int("lines", 2000, "lines in the longest batch")
	python    = flag.String("python", "python3", "the host's interpreter")
	codex     = flag.String("codex", "codex", "Codex's binary; npm's launcher would add a start of Node")
	image     = flag.String("image", images.Default(), "the image, for Docker and Podman")
	ociImage  = flag.String("oci-image", "", "the image for the oci backend (default: the same, saved from Docker)")
	chart     = flag.String("chart", "", "write the latency chart to this SVG `file`")
)

var parts = map[string]func(*bench){
	"latency":  (*bench).latency,
	"exec":     (*bench).commands,
	"suite":    (*bench).testSuite,
	"day":      (*bench).day,
	"undo":     (*bench).undo,
	"protect":  (*bench).protect,
	"rate":     (*bench).rate,
	"team":     (*bench).team,
	"grade":    (*bench).grading,
	"scale":    (*bench).scale,
	"idle":     (*bench).idle,
	"transfer": (*bench).transfer,
	"network":  (*bench).network,
	"agent":    (*bench).agent,
}

func main() {
	flag.Parse()
	log.SetFlags(0)
	chosen := strings.Split(*only, ",")
	for _, name := range chosen {
		if parts[name] == nil {
			log.Fatalf("-only: there is no part %q; choose from %v", name, slices.Sorted(maps.Keys(parts)))
		}
	}
	if *runs < 1 || *lines < 10 {
		log.Fatal("-runs must be at least 1, and -lines at least 10")
	}

	began := time.Now()
	b := &bench{dir: check(os.MkdirTemp("", "glovebox-bench"))}
	defer os.RemoveAll(b.dir)
	defer b.closeServers()
	b.prepare()
	for _, name := range chosen {
		log.Printf("measuring %s, at %.0f s", name, time.Since(began).Seconds())
		parts[name](b)
		b.closeServers()
	}
	log.Printf("done in %.0f s", time.Since(began).Seconds())
}

// works tries something once, and says why it is left out if it fails.
func works(name string, run func() error) bool {
	err := run()
	if err != nil {
		log.Printf("leaving out %s: %v", name, err)
	}
	return err == nil
}

// table starts a Markdown table.
func table(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

// must panics, so that deferred clean-ups run.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func check[T any](value T, err error) T {
	must(err)
	return value
}
