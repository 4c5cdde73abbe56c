//go:build unix

package testenv

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// AsUser gives the test to an ordinary user. It returns true if this process
// is one. As root, it runs the test again as GLOVEBOX_TEST_USER, passes on the
// outcome and returns false.
func AsUser(t *testing.T) bool {
	t.Helper()
	if os.Getuid() != 0 {
		return true
	}
	account, err := user.Lookup(Need(t, "USER"))
	if err != nil {
		t.Fatal(err)
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)

	// The build folder is root's alone.
	dir := SharedDir(t)
	binary := filepath.Join(dir, "test")
	if out, err := exec.Command("install", "-m", "755", os.Args[0], binary).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.Command(binary, "-test.run", pattern, "-test.v")
	cmd.Dir = dir
	cmd.Env = []string{"HOME=" + account.HomeDir, "USER=" + account.Username,
		"PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "GORACE=atexit_sleep_ms=0"}
	for _, entry := range os.Environ() {
		if strings.HasPrefix(entry, "GLOVEBOX_TEST_") {
			cmd.Env = append(cmd.Env, entry)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil:
		t.Fatalf("as %s: %v\n%s", account.Username, err, out)
	case !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
		Absent(t, "the test did not run as %s:\n%s", account.Username, out)
	}
	return false
}
