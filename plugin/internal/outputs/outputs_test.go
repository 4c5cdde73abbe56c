package outputs

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

var owner = fileowner.For(".")

// However text is written and read, no character is split, and what is not shown is in the spill file.
func TestStreamProperty(t *testing.T) {
	store := NewStore(t.TempDir())
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		text := strings.Repeat(string([]rune("a\né界🙂")[random.IntN(5):]), 1+random.IntN(1<<random.IntN(16)))
		capture := store.NewCapture(owner)
		var shown strings.Builder
		var spilled string
		for rest := text; rest != ""; {
			n := 1 + random.IntN(len(rest))
			_, _ = capture.Stdout.Write([]byte(rest[:n]))
			if rest = rest[n:]; rest != "" && random.IntN(2) == 0 {
				continue
			}
			out, _ := capture.Take(result.OutputBudget, rest == "")
			if len(out.Text) > result.OutputBudget || strings.ContainsRune(out.Text, utf8.RuneError) {
				t.Fatalf("%d bytes, or a split character", len(out.Text))
			}
			if shown.WriteString(out.Text); out.Truncated {
				spilled = out.SpillPath
			}
		}
		capture.Close()
		whole := shown.String()
		if spilled != "" {
			data, _ := os.ReadFile(spilled)
			whole = string(data)
		}
		if whole != text {
			t.Fatalf("%d bytes of %d can be had", len(whole), len(text))
		}
	}
}

func TestFilesExpire(t *testing.T) {
	store := NewStore(t.TempDir())
	file, err := store.create("out", owner)
	if err != nil {
		t.Fatal(err)
	}
	file.finish(true)
	for _, age := range []time.Duration{retention - time.Minute, retention + time.Minute} {
		removeExpired(filepath.Dir(store.Dir), time.Now().Add(age))
		if _, err := os.Stat(file.path()); (err == nil) != (age < retention) {
			t.Errorf("after %v: %v", age, err)
		}
	}
}

func TestGrowingSpillFilesCountAgainstTheQuota(t *testing.T) {
	store := NewStore(t.TempDir())
	store.quota = 1 << 20
	var captures []Capture
	for range 5 {
		capture := store.NewCapture(owner)
		defer capture.Close()
		_, _ = capture.Stdout.Write(make([]byte, 400<<10))
		captures = append(captures, capture)
	}
	if files, _ := os.ReadDir(store.Dir); len(files) != 2 {
		t.Errorf("the quota has room for 2 files, and there are %d", len(files))
	}
	oldest, _ := captures[0].Take(result.OutputBudget, false)
	newest, _ := captures[4].Take(result.OutputBudget, false)
	if oldest.SpillPath != "" || newest.SpillPath == "" {
		t.Errorf("the oldest names %q, and the newest %q", oldest.SpillPath, newest.SpillPath)
	}
}

func TestSearch(t *testing.T) {
	capture := NewStore(t.TempDir()).NewCapture(owner)
	defer capture.Close()
	matches := func(pattern string, later ...string) (found bool) {
		synctest.Test(t, func(t *testing.T) {
			ended := make(chan struct{})
			go func() { found = capture.Search(t.Context(), regexp.MustCompile(pattern), ended) }()
			synctest.Wait()
			for _, text := range later {
				_, _ = capture.Stderr.Write([]byte(text))
			}
			close(ended)
			synctest.Wait()
		})
		return found
	}
	padding := strings.Repeat(".", 200<<10)
	_, _ = capture.Stdout.Write([]byte(padding + "middle" + padding))
	if !matches("middle") || !matches("ready", "rea", "dy") || matches("absent", "more") {
		t.Error("a pattern must be found in the part that is not shown and across writes, and only if it is there")
	}
	if capture.Take(result.OutputBudget, false); matches("middle") {
		t.Error("what was already read matched")
	}
	if capture.Rewind(); !matches("middle") {
		t.Error("what was rewound did not match")
	}
}

// Searching all of this output would take hours.
func TestASlowSearchEndsWithItsContext(t *testing.T) {
	capture := NewStore(t.TempDir()).NewCapture(owner)
	defer capture.Close()
	megabyte := []byte(strings.Repeat("some words ", 100_000))
	for range 60 {
		_, _ = capture.Stdout.Write(megabyte)
	}
	slow := regexp.MustCompile(`(?i)\w+.{0,1000}ready`)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if capture.Search(ctx, slow, nil) {
		t.Error("it matched what is not there")
	}
	if _, _ = capture.Stdout.Write([]byte("ready")); !capture.Search(t.Context(), slow, nil) {
		t.Error("it missed the newest output")
	}
}
