//go:build unix

package conffiles

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestOnlyShippedFilesAreCopied(t *testing.T) {
	root, state := t.TempDir(), t.TempDir()
	clock := time.Now().Add(-time.Hour)
	put := func(name, text string) {
		t.Helper()
		clock = clock.Add(time.Second)
		path := filepath.Join(root, name)
		if err := write(path, []byte(text), 0o644); err != nil || os.Chtimes(path, clock, clock) != nil {
			t.Fatal(err)
		}
	}
	install := func(names ...string) {
		status := "Package: a\nConffiles:\n"
		for _, name := range names {
			status += fmt.Sprintf(" /etc/%s %s\n", name, hashOf([]byte("shipped")))
		}
		put("var/lib/dpkg/status", status)
	}
	expect := func(want map[string]string) {
		t.Helper()
		dir := Update(root, state)
		for name, text := range want {
			if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != text {
				t.Errorf("%s has %q, want %q", name, got, text)
			}
		}
	}
	const security = "java-17/security/java.security"
	for name, text := range map[string]string{
		"groff/man.local": "shipped", "wgetrc": "shipped", "maven/settings.xml": "password", "npmrc": "token",
		security: "tuned", "dbconfig/app.conf": "password", "R/Renviron": "shipped",
	} {
		put("etc/"+name, text)
	}
	put("var/lib/ucf/hashfile", hashOf([]byte("password"))+"  /etc/dbconfig/app.conf\n"+
		hashOf([]byte("shipped"))+"  /etc/R/Renviron\n")
	install("groff/man.local", "wgetrc", "maven/settings.xml", security)
	expect(map[string]string{
		"groff/man.local": "shipped", "wgetrc": "shipped", security: "tuned", "R/Renviron": "shipped",
		"maven/settings.xml": "", "npmrc": "", "dbconfig/app.conf": "",
	})

	put("etc/wgetrc", "password")
	expect(map[string]string{"wgetrc": "shipped"})
	inPlace := Unedited(root, Update(root, state))
	if slices.Contains(inPlace, root+"/etc/wgetrc") || !slices.Contains(inPlace, root+"/etc/groff/man.local") {
		t.Errorf("unedited: %q", inPlace)
	}

	put("etc/new.conf", "shipped")
	install("wgetrc", "new.conf")
	expect(map[string]string{"wgetrc": "shipped", "new.conf": "shipped", "groff/man.local": ""})
}
