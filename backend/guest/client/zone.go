package client

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// maxZoneBytes is several times the size of the largest zone file.
const maxZoneBytes = 15 << 10

// zones holds what HostZone has found, by the value of TZ.
var zones sync.Map

// HostZone returns the host's time zone.
func HostZone() protocol.Zone {
	setting, isSet := os.LookupEnv("TZ")
	if !isSet {
		setting = "/etc/localtime"
	}
	found, known := zones.Load(setting)
	if !known {
		found = findZone(strings.TrimPrefix(setting, ":"))
		zones.Store(setting, found)
	}
	return found.(protocol.Zone)
}

// findZone reads a value of TZ as the C library does: as a path, a name or a rule.
func findZone(setting string) protocol.Zone {
	path := setting
	if !filepath.IsAbs(path) {
		path = filepath.Join("/usr/share/zoneinfo", setting)
	}
	if data := readZoneFile(path); data != nil {
		if bytes.HasSuffix(data, []byte("\nUTC0\n")) {
			return protocol.Zone{}
		}
		return protocol.Zone{Name: zoneName(path), Data: string(data)}
	}
	if regexp.MustCompile(`^([A-Za-z]{3,}|<[\w+-]+>)[+-]?\d[!-~]{0,100}$`).MatchString(setting) {
		return protocol.Zone{Data: setting}
	}
	// Windows has no such files, so its present offset must do. A rule counts the hours west of Greenwich.
	now := time.Now()
	if _, offset := now.Zone(); offset != 0 {
		west := now.In(time.FixedZone("", -offset))
		return protocol.Zone{Data: fmt.Sprintf("<%s>%s", now.Format("-0700"), west.Format("-07:00"))}
	}
	return protocol.Zone{}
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
