package grade

import (
	"regexp"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// MaxOutput is the most that a case may print, on both streams together.
const MaxOutput = 32 << 20

// Judge returns the result of a case, but for its streams. stdout is all that the program wrote there.
func (s Submission) Judge(c Case, end result.Ending, exit client.Exit, stdout string) result.Case {
	judged := result.Case{
		Name: c.Name, Verdict: result.Passed, ExitCode: end.ExitCode, Signal: end.Signal,
		Usage: end.Usage, DurationMs: end.DurationMs, Denials: end.Denials, Notes: end.Notes,
	}
	switch {
	case end.Limit == result.OutputLimit:
		judged.Verdict = result.OutputLimitHit
	case end.Limit == result.MemoryLimit:
		judged.Verdict = result.MemoryLimitHit
	case end.TimedOut, s.Trial.CPU > 0 && exit.CPU > s.Trial.CPU:
		judged.Verdict = result.TimeLimitHit
	case end.ExitCode == nil || *end.ExitCode != 0:
		judged.Verdict = result.CaseFailed
	case s.Trial.Test != "" && !exit.TestEnded:
		judged.Verdict = result.CaseFailed
		judged.Notes = append(judged.Notes, "the program exited before test had run to its end")
	case c.Stdout != nil:
		if judged.Difference = s.compare(*c.Stdout, stdout); judged.Difference != "" {
			judged.Verdict = result.WrongOutput
		}
	}
	if judged.Verdict == result.Passed && s.uncalledTests {
		judged.Notes = append(judged.Notes, "test seems to define tests that it never runs, so this may prove "+
			"nothing; call them, or end it with unittest.main()")
	}
	if s.emptyCases && s.Trial.Test == "" {
		judged.Notes = append(judged.Notes, "cases is empty, so no output was checked")
	}
	if len(exit.Collected) > 0 {
		judged.Files = map[string]result.File{}
	}
	for name, content := range exit.Collected {
		judged.Files[name] = result.File{Content: append([]byte{}, content...)}
	}
	return judged
}

// onlyDefinesTests tells a file that was written for a test runner: no line of it starts anything but a definition, an
// import or an assignment.
func onlyDefinesTests(test string) bool {
	if !strings.Contains(test, "def test") && !strings.Contains(test, "def check") {
		return false
	}
	declares := regexp.MustCompile(`^([\s#@)\]}"']|(async def|def|class|import|from)\s|\w+ *=[^(]*$)`)
	for line := range strings.Lines(strings.TrimPrefix(test, "\ufeff")) {
		if !declares.MatchString(line) || strings.HasPrefix(line, "import") && strings.Contains(line, ";") {
			return false
		}
	}
	return true
}
