package problem

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/glovebox-sh/glovebox/internal/usertext"
)

// This file reads the Kattis problem package format: the versions legacy and 2025-09, with its draft.

var (
	versions = []string{"", "legacy", "legacy-icpc", "2023-07-draft", "2025-09"}
	// The keys that have no bearing on a verdict.
	descriptive = strings.Fields(`name uuid version author credits source source_url license rights_owner keywords
		embargo_until allow_file_writing on_reject input_validator_flags input_validator_args input_visualizer_args
		output_visualizer_args full_feedback hint description`)
	// The folders that would change one, and that we do not support.
	unsupported = strings.Fields("include/ graders/ static_validator/ static_validators/")
)

// words is a list, or a string with spaces between its items.
type words []string

func (w *words) UnmarshalJSON(text []byte) error {
	var line string
	if yaml.Unmarshal(text, &line) != nil {
		return yaml.Unmarshal(text, (*[]string)(w))
	}
	*w = append(words{}, strings.Fields(line)...)
	return nil
}

type metadata struct {
	Version    string `json:"problem_format_version"`
	Type       words  `json:"type"`
	Validation words  `json:"validation"`
	Flags      words  `json:"validator_flags"`
	Limits     struct {
		Seconds float64 `json:"time_limit"`
		MiB     int     `json:"memory"`
	} `json:"limits"`
}

// settings are those of a group of cases, or of one.
type settings struct {
	Flags words `json:"output_validator_flags"`
	Args  words `json:"output_validator_args"`
}

// readYAML reads a file that may be absent. A key that is neither known nor descriptive is refused.
func (p *Problem) readYAML(name string, into any, known ...string) error {
	text, err := p.root.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var keys map[string]any
	if err == nil {
		err = yaml.Unmarshal(text, &keys)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		isDefault := keys[key] == nil || keys[key] == "default" || keys[key] == "all"
		if !isDefault && !slices.Contains(known, key) && !slices.Contains(descriptive, key) {
			return fmt.Errorf("%s: the key %.60q is not supported", name, key)
		}
	}
	if err := yaml.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (p *Problem) readPackage(names []string) error {
	var m metadata
	err := p.readYAML("problem.yaml", &m, "problem_format_version", "type", "validation", "validator_flags", "limits")
	if err != nil {
		return err
	}
	if !slices.Contains(versions, m.Version) {
		return fmt.Errorf("problem.yaml: the version %.40q is not supported", m.Version)
	}
	kinds := slices.Concat(m.Type, m.Validation)
	for _, kind := range kinds {
		if !slices.Contains([]string{"pass-fail", "interactive", "default", "custom"}, kind) {
			return fmt.Errorf("problem.yaml: %.40q is not supported; a problem may be pass-fail or interactive", kind)
		}
	}
	for _, name := range names {
		top, _, _ := strings.Cut(name, "/")
		if slices.Contains(unsupported, top+"/") || top == "data" && strings.Contains(name, ".files/") {
			return fmt.Errorf("%s/ is not supported", path.Dir(name))
		}
	}
	if text, err := p.root.ReadFile(".timelimit"); err == nil && m.Limits.Seconds == 0 {
		seconds := strings.TrimSpace(usertext.Decode(string(text)))
		if m.Limits.Seconds, err = strconv.ParseFloat(seconds, 64); err != nil {
			return errors.New(".timelimit must hold a number of seconds")
		}
	}
	if p.Args.CPU = time.Duration(m.Limits.Seconds * float64(time.Second)); m.Limits.MiB > 0 {
		p.Args.Memory = fmt.Sprintf("%dMiB", m.Limits.MiB)
	}
	if err := p.readValidator(names, kinds); err != nil {
		return err
	}
	for _, group := range []string{"sample/", "secret/"} {
		cases, err := p.cases(names, "data/"+group)
		if err != nil {
			return err
		}
		for _, c := range cases {
			c.Name = group + c.Name
			flags, err := p.flagsOf("data/" + c.Name)
			if err != nil {
				return err
			}
			c.ValidatorFlags = append(append([]string{}, m.Flags...), flags...)
			p.Args.Cases = append(p.Args.Cases, c)
		}
	}
	if len(p.Args.Cases) == 0 {
		return errors.New("it has no *.in in data/sample or data/secret")
	}
	return nil
}

// flagsOf returns the validator's flags that are set nearest to a case.
func (p *Problem) flagsOf(name string) (flags []string, err error) {
	files := []string{name + ".yaml"}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		files = append(files, folder+"/test_group.yaml", folder+"/testdata.yaml")
	}
	for _, file := range slices.Backward(files) {
		var s settings
		if err := p.readYAML(file, &s, "output_validator_flags", "output_validator_args"); err != nil {
			return nil, err
		}
		if s.Flags != nil || s.Args != nil {
			flags = slices.Concat(s.Flags, s.Args)
		}
	}
	return flags, nil
}

func (p *Problem) readValidator(names, kinds []string) error {
	isInteractive := slices.Contains(kinds, "interactive")
	isCustom := isInteractive || slices.Contains(kinds, "custom")
	var found []string
	for _, name := range names {
		if parts := strings.Split(name, "/"); parts[0] == "output_validator" {
			found = append(found, parts[0])
		} else if parts[0] == "output_validators" && isCustom && len(parts) > 1 {
			found = append(found, path.Join(parts[:2]...))
		}
	}
	switch found = slices.Compact(found); {
	case len(found) == 0 && isCustom:
		return errors.New("problem.yaml asks for an output validator, and there is none")
	case len(found) == 0:
		return nil
	case len(found) > 1:
		return errors.New("more than one program in output_validators/ is not supported")
	case slices.Contains(names, found[0]+"/build") || slices.Contains(names, found[0]+"/run"):
		return fmt.Errorf("%s: build and run scripts are not supported", found[0])
	}
	validator, err := p.program(p.root, found[0])
	if err != nil {
		return fmt.Errorf("%s: %w", found[0], err)
	}
	if isInteractive {
		p.Args.Interactor = &validator
	} else {
		p.Args.Checker = &validator
	}
	return nil
}
