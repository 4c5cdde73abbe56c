package interior

import (
	"fmt"
	"os"
	"path/filepath"
)

// Etc returns, by name, the files that a sandbox gets in /etc in place of its
// image's. uid and gid are the ids inside the sandbox.
func Etc(uid, gid int) map[string]string {
	passwd := fmt.Sprintf("glovebox:x:%d:%d::%s:/bin/sh\n", uid, gid, Home)
	group := fmt.Sprintf("glovebox:x:%d:\n", gid)
	if uid == 0 {
		passwd = fmt.Sprintf("root:x:0:%d::%s:/bin/sh\n", gid, Home)
	} else {
		passwd += "root:x:0:0::/root:/bin/sh\n"
	}
	if gid == 0 {
		group = ""
	}
	return map[string]string{
		"passwd": passwd + "nobody:x:65534:65534::/nonexistent:/bin/false\n",
		"group":  group + "root:x:0:\nnogroup:x:65534:\n",
		"hosts":  "127.0.0.1 localhost " + Hostname + "\n::1 localhost ip6-localhost\n",
		// The guest answers there. An allowed name may take the gate a while, and a second try would only repeat that.
		"resolv.conf": "nameserver 127.0.0.53\noptions timeout:15\n",
	}
}

// Hostname is every sandbox's host name.
const Hostname = "glovebox"

// LowPorts names the sysctl that a sandbox has set to 0, so that its resolver and its programs may listen on any port.
const LowPorts = "net.ipv4.ip_unprivileged_port_start"

// Unreadable names the empty file that WriteEtc adds, for covering hidden files.
const Unreadable = "unreadable"

// WriteEtc stores Etc's files under stateDir, for backends that bind them in,
// and returns their folder. It writes only the first time.
func WriteEtc(stateDir string, uid, gid int) (string, error) {
	dir := filepath.Join(stateDir, "etc", fmt.Sprintf("v2-%d-%d", uid, gid))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := writeEtc(dir, Etc(uid, gid)); err != nil {
		// Another glovebox may have got there first.
		if _, statErr := os.Stat(dir); statErr != nil {
			return "", fmt.Errorf("cannot write to the state folder: %w", err)
		}
	}
	return dir, nil
}

func writeEtc(dir string, files map[string]string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	tmp, err := os.MkdirTemp(filepath.Dir(dir), ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	for name, text := range files {
		path := filepath.Join(tmp, name)
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
		if err := os.Chmod(path, 0o644); err != nil { // whatever the umask
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(tmp, Unreadable), nil, 0); err != nil {
		return err
	}
	return os.Rename(tmp, dir)
}
