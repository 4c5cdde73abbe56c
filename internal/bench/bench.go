//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Every program prints the answer, so that a quick failure cannot pass for a quick run.
const (
	answer   = "42\n"
	oneLiner = "print(6 * 7)"
	pandas   = "import pandas; print(pandas.Series([20, 22]).sum())"
)

type object = map[string]any

// A bench has a glovebox built from this tree, and knows which backends work.
type bench struct {
	dir, workspace, binary string
	// python is fullPython without its packages.
	python, fullPython string
	backends           []string
	hasDocker          bool
	servers            []server
}

func (b *bench) prepare() {
	b.workspace = b.newFolder("workspace")
	b.binary = filepath.Join(b.dir, "glovebox")
	must(os.WriteFile(filepath.Join(b.dir, "config.toml"), nil, 0o644))
	build := exec.Command("go", "build", "-o", b.binary, "github.com/glovebox-sh/glovebox/cmd/glovebox")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must(build.Run())
	// A version manager's shim, or packages' .pth files, would slow the baseline and flatter us.
	b.fullPython = string(check(exec.Command(*python, "-c", "import sys; print(end=sys.executable)").Output()))
	must(exec.Command(b.fullPython, "-m", "venv", "--without-pip", filepath.Join(b.dir, "venv")).Run())
	b.python = filepath.Join(b.dir, "venv", "bin", "python3")

	for name := range strings.SplitSeq(*backends, ",") {
		if b.provideImage(name) && works(name, b.piped(oneLiner, b.glovebox(name, "python")...)) {
			b.backends = append(b.backends, name)
		}
	}
	if len(b.backends) == 0 {
		panic("no backend works")
	}
	b.hasDocker = slices.Contains(b.backends, "docker")
}

// provideImage reports whether a backend has its image, without downloading one.
func (b *bench) provideImage(backend string) bool {
	if backend == "native" || backend == "oci" && *ociImage != "" {
		return true
	}
	if exec.Command("docker", "image", "inspect", *image).Run() != nil {
		log.Printf("leaving out %s: Docker is absent or lacks %s, which glovebox image build makes", backend, *image)
		return false
	}
	if backend == "oci" {
		archive := filepath.Join(b.dir, "image.tar")
		must(exec.Command("docker", "save", "--output", archive, *image).Run())
		*ociImage = "docker-archive:" + archive
	}
	return true
}

func (b *bench) newFolder(name string) string {
	path := filepath.Join(b.dir, name)
	must(os.MkdirAll(path, 0o755))
	return path
}

// glovebox returns the command line of a glovebox command on a backend.
func (b *bench) glovebox(backend, command string, args ...string) []string {
	source := map[string][]string{
		"native": {"--python", b.python},
		"docker": {"--image", *image},
		"oci":    {"--image", *ociImage},
	}
	isolated := []string{"--config", filepath.Join(b.dir, "config.toml"), "--state-dir", filepath.Join(b.dir, "state")}
	return slices.Concat([]string{b.binary, command, "--backend", backend}, isolated, source[backend], args)
}

// engineRun returns the command line that runs a command in a new container with the workspace and no network.
func (b *bench) engineRun(engine string, args ...string) []string {
	return append([]string{
		engine, "run", "--rm", "-i", "--pull=never", "--network=none", "-v", b.workspace + ":/w", "-w", "/w",
		*image,
	}, args...)
}

// bubblewrap and codex return the command lines that run a command in those sandboxes, with the workspace writable.
func (b *bench) bubblewrap(argv ...string) []string {
	return append([]string{
		"bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", b.dir, b.dir,
		"--unshare-all", "--die-with-parent",
	}, argv...)
}

func (b *bench) codex(argv ...string) []string {
	return append([]string{*codex, "sandbox", "-c", `sandbox_mode="workspace-write"`, "--"}, argv...)
}

func (b *bench) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = b.workspace
	return cmd
}

// piped returns a function that gives a command a program on stdin, and checks the answer.
func (b *bench) piped(source string, argv ...string) func() error {
	return func() error {
		cmd := b.command(argv...)
		cmd.Stdin = strings.NewReader(source)
		var stderr strings.Builder
		cmd.Stderr = &stderr
		if out, err := cmd.Output(); err != nil || !strings.HasSuffix(string(out), answer) {
			return fmt.Errorf("%v: %.300s%.300s", err, out, &stderr) //nolint:errorlint // It may be nil.
		}
		return nil
	}
}

// A server is a glovebox serve and its client.
type server struct {
	*mcp.ClientSession
	pid int
}

// serve starts a server that lasts until the end of the part.
func (b *bench) serve(backend string, args ...string) server {
	cmd := b.command(b.glovebox(backend, "serve", args...)...)
	cmd.Stderr = os.Stderr
	client := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil)
	session := check(client.Connect(context.Background(), &mcp.CommandTransport{Command: cmd}, nil))
	s := server{session, cmd.Process.Pid}
	b.servers = append(b.servers, s)
	return s
}

func (b *bench) closeServers() {
	for _, s := range b.servers {
		_ = s.Close()
	}
	b.servers = nil
}

// call returns a function that calls a tool, and checks that the run succeeded with that output.
func (s server) call(tool string, arguments object, stdout string) func() error {
	return func() error {
		result, err := s.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			return err
		}
		run, _ := result.StructuredContent.(object)
		printed, _ := run["stdout"].(object)
		if run["exitCode"] != 0.0 || printed["text"] != stdout {
			return fmt.Errorf("%.300s", result.Content[0].(*mcp.TextContent).Text)
		}
		return nil
	}
}

func (s server) python(source string) func() error {
	return s.call("python", object{"code": source}, answer)
}
