package project

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

var (
	comment    = packages.Pattern(`(?:^|[\s\p{Zs}])#.*`)
	hashOption = packages.Pattern(`(?i)\s--hash[=\s]\s*(\S+)`)
	optionForm = packages.Pattern(`^(--[\w-]+|-\w)[=\s]*["']?(.*?)["']?$`)
	// localForm matches a folder, which may have extras.
	localForm   = packages.Pattern(`^["']?(?:file:)?([^:@\[;]+?)(?:\[([\w\s,.-]*)\])?["']?(?:\s*;(.*))?$`)
	formatsForm = packages.Pattern(`^[\w.,:-]+$`)
)

// ReadRequirements reads a requirements file, with those that it includes.
func ReadRequirements(files Files, root, path string) (spec packages.Spec, found bool, err error) {
	r := newReader(files, root)
	path = inside(root, path)
	if found, err = r.include(listing{dir: root, path: path}); err == nil && len(r.pyprojects) > 0 {
		err = r.fault(path, errors.New("it names a folder, which only --project puts on the path"))
	}
	return r.Spec, found, err
}

func (r *reader) readRequirementsTxt(dir string) (bool, error) {
	path := filepath.Join(dir, "requirements.txt")
	r.File = r.name(path)
	found, err := r.include(listing{dir: dir, path: path})
	if found && err == nil && len(r.groups) > 0 {
		p, err := r.pyproject(dir)
		return true, cmp.Or(err, r.fault(p.path, r.addGroups(p)))
	}
	return found, err
}

// A listing is a requirements file. As in pip, a file that it includes is relative to path, and a folder to dir.
type listing struct {
	dir, path   string
	constraints bool
}

// include adds each entry of a file, once its lines are joined and its comments gone.
func (r *reader) include(file listing) (found bool, err error) {
	if !r.first(fmt.Sprint(file)) {
		return true, nil
	}
	return r.read(file.path, maxRequirementsFile, func(text string) error {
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
				if err := r.addEntry(file, whole); err != nil {
					return fmt.Errorf("line %d: %w", first, err)
				}
			}
			entry.Reset()
		}
		return nil
	})
}

func (r *reader) addEntry(file listing, entry string) error {
	if parts := optionForm().FindStringSubmatch(entry); parts != nil {
		return r.addOption(file, strings.ToLower(parts[1]), parts[2])
	}
	if strings.HasPrefix(strings.TrimLeft(entry, `"'`), ".") {
		return r.addFolder(file, entry)
	}
	requirement, err := packages.Parse(hashOption().ReplaceAllString(entry, ""))
	if err != nil {
		return err
	}
	for _, found := range hashOption().FindAllStringSubmatch(entry, -1) {
		hash, ok := packages.ParseHash(found[1])
		if !ok {
			return errors.New("--hash takes sha256:, sha384: or sha512: and the whole digest")
		}
		requirement.Hashes = append(requirement.Hashes, hash)
	}
	if file.constraints {
		return r.constrain(requirement)
	}
	return r.require("", requirement)
}

func (r *reader) addOption(file listing, option, value string) error {
	switch option {
	case "-r", "--requirement", "-c", "--constraint":
		if strings.Contains(value, "://") {
			return fmt.Errorf("%s takes a file in the workspace, not a URL", option)
		}
		file.path, file.constraints = inside(filepath.Dir(file.path), value), strings.TrimLeft(option, "-")[0] == 'c'
		if found, err := r.include(file); found {
			return err
		}
		return fmt.Errorf("%s does not exist", r.name(file.path))
	case "-e", "--editable":
		return r.addFolder(file, value)
	case "-i", "--index-url", "--extra-index-url", "-f", "--find-links":
		r.Indexes = append(r.Indexes, value)
	case "--trusted-host": // glovebox makes the connections, under the operator's settings.
	case "--pre", "--prefer-binary", "--only-binary":
		if option == "--only-binary" && !formatsForm().MatchString(value) || option != "--only-binary" && value != "" {
			return fmt.Errorf("%s is not followed by what pip expects; give each option a line of its own", option)
		}
		if option = strings.TrimSuffix(option+"="+strings.ToLower(value), "="); r.first("option", option) {
			r.Options = append(r.Options, option)
		}
	default:
		return fmt.Errorf("%.30q is an option that is not accepted; remove it, or use a .venv", option)
	}
	if len(r.Options)+len(r.Indexes) > packages.MaxRequirements {
		return errTooMany
	}
	return nil
}

// addFolder adds a local project with its dependencies.
func (r *reader) addFolder(file listing, entry string) error {
	parts := localForm().FindStringSubmatch(entry)
	if parts == nil {
		return errors.New("a repository or a URL is not accepted, since packages come only from the index")
	}
	dir := inside(file.dir, parts[1])
	p, err := r.addLocal(dir)
	switch {
	case err != nil:
		return err
	case p.listsDependencies():
		return r.fault(p.path, r.addProject(p, "", strings.Fields(strings.ReplaceAll(parts[2], ",", " ")), parts[3]))
	case !r.first(dir, "note"):
	case r.has(p.path) || r.has(filepath.Join(dir, "setup.py")):
		r.Notes = append(r.Notes, fmt.Sprintf("the dependencies of the project in %q are not under [project] in a "+
			"pyproject.toml, so only those in %s were installed", r.name(dir), r.File))
	default:
		return fmt.Errorf("%q is not a folder with a pyproject.toml or a setup.py", r.name(dir))
	}
	return nil
}
