//go:build unix

package auditlog_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/auditlog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func TestRotationAndBrokenLines(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, []byte("half"), 0o600))
	log := auditlog.New(path)
	_, err := io.WriteString(log, "first\n")
	must(t, err)
	must(t, os.Rename(path, path+".1"))
	_, err = io.WriteString(log, "second\n")
	must(t, err)
	info, _ := os.Stat(path)
	if read(path+".1") != "half\nfirst\n" || read(path) != "second\n" || info.Mode() != 0o600 {
		t.Errorf("got %q, then %q with mode %v", read(path+".1"), read(path), info.Mode())
	}
}

func TestOnlyTheOperatorsLinkIsFollowed(t *testing.T) {
	path, target := filepath.Join(t.TempDir(), "log"), filepath.Join(t.TempDir(), "target")
	must(t, os.WriteFile(target, nil, 0o600))
	beforeLink := auditlog.New(path)
	must(t, os.Symlink(target, path))
	if _, err := io.WriteString(beforeLink, "diverted\n"); err == nil {
		t.Error("a link that appeared later was followed")
	}
	_, err := io.WriteString(auditlog.New(path), "meant\n")
	must(t, err)
	if read(target) != "meant\n" {
		t.Errorf("the link's target holds %q", read(target))
	}
}

func TestSeveralWriters(t *testing.T) {
	path, line := filepath.Join(t.TempDir(), "log"), strings.Repeat("x", 20000)+"\n"
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 50 {
				_, _ = io.WriteString(auditlog.New(path), line)
			}
		})
	}
	if all.Wait(); read(path) != strings.Repeat(line, 400) {
		t.Errorf("the log has %d lines, of %d bytes", strings.Count(read(path), "\n"), len(read(path)))
	}
}

func TestAPipeNeedsItsReader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	if _, err := io.WriteString(auditlog.New(path), "lost\n"); err == nil {
		t.Error("a line went nowhere, with no error")
	}
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	defer reader.Close()
	_, err = io.WriteString(auditlog.New(path), "kept\n")
	must(t, err)
	if text, _ := io.ReadAll(reader); string(text) != "kept\n" {
		t.Errorf("got %q", text)
	}
}
