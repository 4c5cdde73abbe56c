package policy

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/usertext"
)

// HiddenValue takes the place of each secret in a stand-in.
const HiddenValue = "glovebox-hidden"

// GitConfig is the name to give Mask for any of git's config files.
const GitConfig = "config"

// MayHoldSecrets reports whether people keep secrets in files of this name.
func MayHoldSecrets(name string) bool {
	if !strings.HasPrefix(name, ".") {
		return false
	}
	name = Fold(name)
	if variant, isEnv := strings.CutPrefix(name, ".env."); isEnv {
		return !slices.ContainsFunc(strings.Split(variant, "."), func(part string) bool {
			return slices.Contains([]string{"example", "sample", "template", "dist"}, part)
		})
	}
	return name == ".env" || name == ".npmrc" || name == ".pypirc" || name == ".netrc"
}

const (
	// lineStart takes in what may precede a name: a comment's mark, a section of git's, and a shell's export.
	lineStart = `(?m)((?:^|\r)[ \t#;]*(?:\[(?:[^\]"\n]|"(?:\\.|[^"\\\n])*")*\][ \t]*)?(?:export[ \t]+)?)`
	// quoted may span lines, but only if its line ends with it. Otherwise a stray quote would take in the next name.
	quoted     = `("(?:[^"\\]|\\(?s:.))*"|'[^']*'|` + "`[^`]*`" + `)([ \t]*(?:[ \t]#[^\r\n]*)?\r?$)`
	restOfLine = `((?:\\\r?\n|[^\r\n])*)`
	secretWord = `(?i:key|token|secret|pass|credential|extraheader|\b_auth\b)`
)

var (
	// An npmrc has a registry's address before the name.
	assignment = lazyRegexp(lineStart + `((?://[^\s=]*:)?)([\w.-]*` + secretWord + `[\w.-]*)` +
		`([ \t]*[=:][ \t]*)(?:` + quoted + `|` + restOfLine + `)`)
	publicName = lazyRegexp(`^(?:VITE_|NEXT_PUBLIC_|NUXT_PUBLIC_|EXPO_PUBLIC_|REACT_APP_|(?i:signingkey$))`)
	noSecret   = lazyRegexp(`^(?:|true|false|# .*|\$\{\w+\??\}|\$[A-Z_]+)$`)

	// Each of these has what comes before the secret as its first group, and the secret as its second.
	netrcPassword = lazyRegexp(`(?i)(\b(?:password|account)\s+)("(?:[^"\\\n]|\\.)*"|\S+)`)
	tokenAsUser   = lazyRegexp(`(https?://)([\w.~%=+-]{20,})(?::[^\s@/]*)?@`)
	urlPassword   = lazyRegexp(`(://[^\s:/@]*:)([^\s@]+(?:@[^\s@/,"']*)*)@([^\s@/,"']*)`)
	inAnyValue    = []func() *regexp.Regexp{
		lazyRegexp(`(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)((?s:.*?))(?:-----END|\z)`),
		lazyRegexp(`(?i)((?:[?&;]|echo +[\\"']*)\w*(?:password|secret|token)=)([^\s&;"'\\]+)`),
		lazyRegexp(`\b()((?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(?:live|test)_|whsec_|xox[abprs]-|pypi-)` +
			`[\w-]{16,}|(?:npm|hf)_[A-Za-z\d]{30,}|A[KS]IA[A-Z\d]{16})`),
	}
	loopbackHost = lazyRegexp(`^(?:localhost|127\.\d+\.\d+\.\d+|\[::1\])(?::\d+)?$`)
	portAndPath  = lazyRegexp(`^\d+/`)
	lineContent  = lazyRegexp(`[^\r\n]*[^\r\n\\]`)
)

// lazyRegexp compiles an expression at its first use. The sandbox's own processes start this binary too, and use none.
func lazyRegexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// Mask returns the text of a file with HiddenValue for each secret. It keeps every line and name, and returns a text
// that has no secret as it is. name is one that MayHoldSecrets, or GitConfig.
func Mask(name, text string) string {
	decoded := usertext.Decode(text)
	masked := replace(assignment(), decoded, func(parts []string) string { return maskAssignment(name, parts) })
	masked = replace(urlPassword(), masked, func(parts []string) string {
		if loopbackHost().MatchString(parts[3]) || portAndPath().MatchString(parts[2]) {
			return parts[0]
		}
		return hideSecond(parts)
	})
	patterns := inAnyValue
	switch Fold(name) {
	case ".netrc":
		patterns = append(slices.Clip(patterns), netrcPassword)
	case GitConfig:
		patterns = append(slices.Clip(patterns), tokenAsUser)
	}
	for _, pattern := range patterns {
		masked = replace(pattern(), masked, hideSecond)
	}
	if masked == decoded {
		return text
	}
	return masked
}

func maskAssignment(file string, parts []string) string {
	start, name, separator := parts[1], parts[3], parts[4]
	isProse := strings.Contains(start, "#") && strings.Contains(separator, ":") && file != ".pypirc"
	if isProse || publicName().MatchString(name) {
		return parts[0]
	}
	head := start + parts[2] + name + separator
	if value := parts[5]; value != "" {
		return head + value[:1] + hide(value[1:len(value)-1]) + value[:1] + parts[6]
	}
	return head + hide(parts[7])
}

func hideSecond(parts []string) string {
	return parts[1] + hide(parts[2]) + parts[0][len(parts[1])+len(parts[2]):]
}

// hide replaces each line of a secret. A backslash that joins two lines stays.
func hide(secret string) string {
	if noSecret().MatchString(strings.TrimSpace(secret)) {
		return secret
	}
	return lineContent().ReplaceAllLiteralString(secret, HiddenValue)
}

// replace is ReplaceAllStringFunc for a function that needs the groups of each match.
func replace(pattern *regexp.Regexp, text string, with func(parts []string) string) string {
	var out strings.Builder
	end := 0
	for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
		parts := make([]string, len(match)/2)
		for i := range parts {
			parts[i] = text[max(match[2*i], 0):max(match[2*i+1], 0)]
		}
		out.WriteString(text[end:match[0]] + with(parts))
		end = match[1]
	}
	return out.String() + text[end:]
}

// Unmask puts the secrets of a git config back into an edited copy of its stand-in. It fails if one would land where
// Mask does not find it again.
func Unmask(real, edited string) (_ string, ok bool) {
	originals := map[string][]string{}
	realLines := strings.Split(strings.TrimPrefix(real, "\ufeff"), "\n")
	for i, line := range strings.Split(Mask(GitConfig, real), "\n") {
		if strings.Contains(line, HiddenValue) && i < len(realLines) {
			originals[line] = append(originals[line], realLines[i])
		}
	}
	shown, lines := strings.Split(edited, "\n"), strings.Split(edited, "\n")
	for i, line := range shown {
		if left := originals[line]; len(left) > 0 {
			lines[i], originals[line] = left[0], left[1:]
		} else if strings.Contains(line, HiddenValue) {
			return "", false
		}
	}
	merged := strings.Join(lines, "\n")
	again := strings.Split(Mask(GitConfig, merged), "\n")
	for i := range shown {
		if lines[i] != shown[i] && (i >= len(again) || again[i] != shown[i]) {
			return "", false
		}
	}
	return merged, true
}
