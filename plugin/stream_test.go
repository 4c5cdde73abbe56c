package plugin

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
)

// However text is written and read, no character is split, and what is not
// shown is in the spill file.
func TestStreamProperty(t *testing.T) {
	files := newOutputs(t.TempDir())
	owner := fileowner.For(".")
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		text := strings.Repeat(string([]rune("a\né界🙂")[random.IntN(5):]), 1+random.IntN(1<<random.IntN(16)))
		s := &stream{spill: spill{outputs: files, owner: owner, name: "out"}}
		var shown strings.Builder
		var spilled string
		for rest := text; rest != ""; {
			n := 1 + random.IntN(len(rest))
			_, _ = s.Write([]byte(rest[:n]))
			if rest = rest[n:]; rest != "" && random.IntN(2) == 0 {
				continue
			}
			out := s.take(outputBudget, rest == "")
			if len(out.Text) > outputBudget || !utf8.ValidString(out.Text) || strings.ContainsRune(out.Text, utf8.RuneError) {
				t.Fatalf("%d bytes, or a split character", len(out.Text))
			}
			if shown.WriteString(out.Text); out.Truncated {
				spilled = out.SpillPath
			}
		}
		s.close()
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

func TestOutputsExpire(t *testing.T) {
	files := newOutputs(t.TempDir())
	file, err := files.create("out", fileowner.For("."))
	if err != nil {
		t.Fatal(err)
	}
	files.finish(file, true)
	for _, age := range []time.Duration{outputLife - time.Minute, outputLife + time.Minute} {
		expireOutputs(filepath.Dir(files.dir), time.Now().Add(age))
		if exists(file.Name()) != (age < outputLife) {
			t.Errorf("after %v, exists is %v", age, exists(file.Name()))
		}
	}
}
