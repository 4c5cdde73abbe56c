package git

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestParseAgreesWithGit(t *testing.T) {
	git, file := testenv.Tool(t, "git"), filepath.Join(t.TempDir(), "config")
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	// Versions of git differ on whether a tab or CR inside a value becomes a space.
	blanks := strings.NewReplacer("\t", " ", "\r", " ")
	valid := 0
	const rounds = 600
	for range rounds {
		text := pick("", "", "\ufeff")
		for range random.IntN(6) {
			if random.IntN(3) == 0 {
				text += pick("[core]", "[CORE]", "[a.B]", `[a "B c"]`, "[a\t \"x\\\"\\y\"]", `[ "a"]`,
					"# c \\", "; c", "") + pick("\n", "\r\n", " ", "")
				continue
			}
			text += pick("", "\t") + pick("key", "HooksPath", "a-1") + pick("=", " = ", "\t=", " = ", "\n")
			for range random.IntN(5) {
				text += pick("a", "B/c", "界", " ", "\t", `""`, `" #; "`, `\n`, `\t`, `\b`,
					`\\`, `\"`, "\\\n", "\\\r\n", "#", ";", "=")
			}
			text += pick("\n", "\r\n")
		}
		if at := random.IntN(len(text) + 1); random.IntN(3) == 0 {
			text = text[:at] + pick(`"`, `\`, "[", "]", "\n", "\r", "\v", " ", ".", "_", "1", "\x00", "\ufeff") +
				pick(text[at:], text[at:], "")
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		out, gitErr := exec.Command(git, "config", "--file", file, "--list", "--null").Output()
		settings, err := parse(text)
		if (err == nil) != (gitErr == nil) {
			t.Fatalf("%q: got %v, git %v", text, err, gitErr)
		}
		if err != nil {
			continue
		}
		valid++
		var got, want string
		for _, s := range settings {
			got += s.key + "\n" + s.value + "\x00"
		}
		for entry := range strings.SplitAfterSeq(string(out), "\x00") {
			if !strings.Contains(entry, "\n") {
				entry = strings.Replace(entry, "\x00", "\ntrue\x00", 1)
			}
			want += entry
		}
		if blanks.Replace(got) != blanks.Replace(want) {
			t.Fatalf("%q:\ngot %q\ngit %q", text, got, want)
		}
	}
	if valid < rounds/3 || valid == rounds {
		t.Errorf("%d of %d files were valid", valid, rounds)
	}
}

// A text that is taken for valid means the same when it is spelt out plainly, so none can smuggle in a setting.
func FuzzParse(f *testing.F) {
	f.Add("\ufeff[a \"B\\\"\"] k = \"v #\" \\\r\n w ; c\n[c.D]\ne\n")
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := parse(text)
		if err != nil || strings.ContainsAny(text, "\x00\r") {
			return
		}
		plain := ""
		for _, s := range settings {
			section, rest, hasSection := strings.Cut(s.key, ".")
			if !hasSection || section == "" {
				return
			}
			quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
			if dot := strings.LastIndex(rest, "."); dot >= 0 {
				section, rest = section+` "`+quote(rest[:dot])+`"`, rest[dot+1:]
			}
			plain += "[" + section + "]\n" + rest + ` = "` + quote(s.value) + "\"\n"
		}
		if again, err := parse(plain); err != nil || !slices.Equal(again, settings) {
			t.Errorf("%q is %v, but %q is %v, %v", text, settings, plain, again, err)
		}
	})
}
