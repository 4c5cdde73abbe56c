package fork

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/filter"
)

// An Interior is what a backend gives each of its ordinary sandboxes anew, and so what each fork must make.
type Interior struct {
	// Scratch maps each scratch folder to the options of its tmpfs.
	Scratch map[string]string
	// Kept are the mounts and links of the system that lie in a scratch folder, such as an interpreter in /tmp.
	Kept []string
	// Terminals are the options of /dev/pts.
	Terminals string
	// Masked and ReadOnly are paths in /proc, which need not exist. Mask is the file that covers a masked one.
	Masked, ReadOnly []string
	Mask             string
	// Processes is the value for RLIMIT_NPROC, where that stands in for a cgroup, or else 0.
	Processes int
	// Landlock is not applied if it handles nothing.
	Landlock Landlock
}

// Landlock is a ruleset.
type Landlock struct {
	Handled, Scopes uint64
	Rules           []Rule
}

// Allow adds a rule.
func (l *Landlock) Allow(path string, access uint64) {
	l.Rules = append(l.Rules, Rule{hexString(path), access})
}

// A Rule allows access below a path.
type Rule struct {
	Path   hexString
	Access uint64
}

// A hexString goes into JSON whole, even if it is not UTF-8.
type hexString string

func (s hexString) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, []byte(s)), nil }

// settings is what template.py is told.
type settings struct {
	Interior
	Mounts  []stagedMount
	Cgroups []cgroupMount
	Filter  hexString
}

// A cgroupMount shows a fork its own cgroup.
type cgroupMount struct {
	Path, Kind, Options string
}

func (s settings) encode() ([]byte, error) {
	data, err := json.Marshal(s)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(data))), data...), err
}

func newSettings(l *Layout, inside Interior, parent cgroup.Group, limits backend.Limits) settings {
	s := settings{Interior: inside, Mounts: l.outermost, Filter: hexString(filter.Forked())}
	membership := cgroup.Read("/proc/self/cgroup")
	for _, controller := range parent.Controllers(limits) {
		if parent.V2 {
			s.Cgroups = []cgroupMount{{Path: "/sys/fs/cgroup", Kind: "cgroup2"}}
			break
		}
		s.Cgroups = append(s.Cgroups,
			cgroupMount{"/sys/fs/cgroup/" + controller, "cgroup", hierarchyOf(membership, controller)})
	}
	return s
}

// hierarchyOf returns the list of v1 controllers that are mounted together with one, such as "cpu,cpuacct".
func hierarchyOf(membership, controller string) string {
	for line := range strings.Lines(membership) {
		fields := strings.Split(line, ":")
		if len(fields) > 1 && strings.Contains(","+fields[1]+",", ","+controller+",") {
			return fields[1]
		}
	}
	return controller
}
