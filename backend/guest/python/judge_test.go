//go:build unix

package python_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestTheJudgeSurvivesSpoiledMessages(t *testing.T) {
	here, _ := os.Getwd()
	cmd := exec.Command(testenv.Tool(t, "python3"), "-B", here+"/testdata/fuzz_judge.py", "3000")
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PYTHONPATH="+here)
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Error(err)
	}
}
