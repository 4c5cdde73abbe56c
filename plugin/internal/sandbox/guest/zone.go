package guest

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"
)

// maxZoneBytes is several times the size of the largest zone file.
const maxZoneBytes = 15 << 10

// A zone is a time zone, with its name, such as Asia/Tokyo, if that is known.
type zone struct {
	name string
	data []byte
}

// HostZone returns the host's time zone, or nil if that is UTC. It is TZif data, or where the host has no file for
// its zone, a rule in the syntax of TZ.
func HostZone() []byte { return hostZone().data }

// zones holds what hostZone has found, by the value of TZ.
var zones sync.Map

func hostZone() zone {
	setting, isSet := os.LookupEnv("TZ")
	if !isSet {
		setting = "/etc/localtime"
	}
	found, known := zones.Load(setting)
	if !known {
		found = findZone(strings.TrimPrefix(setting, ":"))
		zones.Store(setting, found)
	}
	return found.(zone)
}

// findZone reads a value of TZ as the C library does: as a path, a name or a rule.
func findZone(setting string) zone {
	path := setting
	if !filepath.IsAbs(path) {
		path = filepath.Join("/usr/share/zoneinfo", setting)
	}
	if data := readZoneFile(path); data != nil {
		if bytes.HasSuffix(data, []byte("\nUTC0\n")) {
			return zone{}
		}
		return zone{zoneName(path), data}
	}
	if regexp.MustCompile(`^([A-Za-z]{3,}|<[\w+-]+>)[+-]?\d[!-~]{0,100}$`).MatchString(setting) {
		return zone{data: []byte(setting)}
	}
	// Windows has no such files, so its present offset must do. A rule counts the hours west of Greenwich.
	now := time.Now()
	if _, offset := now.Zone(); offset != 0 {
		west := now.In(time.FixedZone("", -offset))
		return zone{data: fmt.Appendf(nil, "<%s>%s", now.Format("-0700"), west.Format("-07:00"))}
	}
	return zone{}
}

func readZoneFile(path string) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxZoneBytes))
	if err != nil || len(data) == maxZoneBytes || !bytes.HasPrefix(data, []byte("TZif")) {
		return nil
	}
	return data
}

func zoneName(path string) string {
	if !strings.Contains(path, "zoneinfo/") {
		path, _ = os.Readlink(path)
	}
	_, name, _ := strings.Cut(path, "zoneinfo/")
	return name
}

// encodeZone returns the zone's name, which the guest prefers if its image knows it, a space, and the data in hex.
func encodeZone(data []byte) string {
	name := ""
	if host := hostZone(); bytes.Equal(host.data, data) {
		name = host.name
	}
	return name + " " + hex.EncodeToString(data)
}
