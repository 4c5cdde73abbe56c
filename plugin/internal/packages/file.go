package packages

import (
	"errors"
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

// ReadFile reads a requirements file. Of pip's options it takes only --hash,
// which can do nothing but narrow a requirement.
func ReadFile(file io.Reader) (requirements []Requirement, err error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFile+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxFile {
		return nil, errors.New("it is over the limit of 4 MiB")
	}
	var entry strings.Builder
	first := 0
	for i, line := range append(lines(string(text)), "") {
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
			r, err := Parse(hashOption().ReplaceAllString(whole, ""))
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", first, err)
			}
			for _, found := range hashOption().FindAllStringSubmatch(whole, -1) {
				r.Hashes = append(r.Hashes, strings.ToLower(found[1]))
			}
			if requirements = append(requirements, r); len(requirements) > MaxRequirements {
				return nil, fmt.Errorf("it is over the limit of %d requirements", MaxRequirements)
			}
		}
		entry.Reset()
	}
	return requirements, nil
}
