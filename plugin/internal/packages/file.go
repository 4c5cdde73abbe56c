package packages

import (
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFile = 4 << 20

var (
	comment    = pattern(`(?:^|[\s\p{Zs}])#.*`)
	hashOption = pattern(`(?i)\s--hash[=\s]\s*sha256:([0-9a-f]{64})\b`)
)

// lines splits text at any system's line ends.
func lines(text string) []string {
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
}

// ReadText reads a file of at most limit bytes, which is in UTF-8 unless it starts with a byte order mark.
func ReadText(file io.Reader, limit int) (string, error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, int64(limit)+1))
	if len(text) > limit {
		return "", fmt.Errorf("it is over the limit of %d MiB", limit>>20)
	}
	return string(text), err
}

// ReadFile reads a requirements file. Of pip's options it takes only --hash,
// which can do nothing but narrow a requirement.
func ReadFile(file io.Reader) (requirements []Requirement, err error) {
	err = ScanFile(file, func(entry string) error {
		if len(requirements) == MaxRequirements {
			return ErrTooMany
		}
		r, err := ParseEntry(entry)
		requirements = append(requirements, r)
		return err
	})
	if err != nil {
		return nil, err
	}
	return requirements, nil
}

// ScanFile calls visit with each entry of a requirements file, once its lines are joined and its comments gone.
func ScanFile(file io.Reader, visit func(entry string) error) error {
	text, err := ReadText(file, maxFile)
	if err != nil {
		return err
	}
	var entry strings.Builder
	first := 0
	for i, line := range append(lines(text), "") {
		if entry.Len() == 0 {
			first = i + 1
		}
		if strings.Contains(line, "#") {
			line = comment().ReplaceAllString(line, "")
		}
		line, continued := strings.CutSuffix(strings.TrimRight(line, " \t"), `\`)
		if entry.WriteString(line); continued {
			continue
		}
		if whole := strings.TrimSpace(entry.String()); whole != "" {
			if err := visit(whole); err != nil {
				return fmt.Errorf("line %d: %w", first, err)
			}
		}
		entry.Reset()
	}
	return nil
}

// ParseEntry reads a requirement that may be followed by --hash options.
func ParseEntry(entry string) (Requirement, error) {
	r, err := Parse(hashOption().ReplaceAllString(entry, ""))
	for _, found := range hashOption().FindAllStringSubmatch(entry, -1) {
		r.Hashes = append(r.Hashes, strings.ToLower(found[1]))
	}
	return r, err
}
