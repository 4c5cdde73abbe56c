package dsh_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// registry serves tarballs as npm's registry would.
func registry(t *testing.T, tarballs []string) string {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	for _, tarball := range tarballs {
		text, err := exec.Command("tar", "-xzOf", tarball, "package/package.json").Output()
		must(t, err)
		var manifest object
		must(t, json.Unmarshal(text, &manifest))
		name, version, path := manifest["name"].(string), manifest["version"].(string), "/"+filepath.Base(tarball)
		manifest["dist"] = object{"tarball": server.URL + path}
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, tarball) })
		mux.HandleFunc("/"+name, func(w http.ResponseWriter, _ *http.Request) {
			_ = json.NewEncoder(w).Encode(object{"name": name, "dist-tags": object{"latest": version},
				"versions": object{version: manifest}})
		})
	}
	return server.URL
}

func TestPackedTarballs(t *testing.T) {
	t.Parallel()
	h := bare(t)
	dist := h.home + "/dist"
	artifacts := []object{
		{"type": "Archive", "path": "dist/glovebox.tar.gz"},
		{"type": "Binary", "path": "dist/other/x", "extra": object{"ID": "other"}},
	}
	for _, target := range [][]string{{"linux", runtime.GOARCH, "glovebox"}, {"windows", "amd64", "glovebox.exe"}} {
		artifacts = append(artifacts, object{"type": "Binary", "goos": target[0], "goarch": target[1],
			"path": "dist/" + target[0] + "/" + target[2], "extra": object{"ID": "glovebox"}})
	}
	text, _ := json.Marshal(artifacts)
	h.write(dist+"/artifacts.json", string(text))
	h.write(dist+"/metadata.json", `{"version": "1.2.3"}`)
	h.write(dist+"/windows/glovebox.exe", "only packed, never run")
	h.write(dist+"/windows/glovebox-guest", "only packed, never run")
	// It has no run bit, as after a download. The next test packs the binary itself, which is slow.
	h.write(dist+"/linux/glovebox", fmt.Sprintf("#!/bin/sh\nexec %q \"$@\"\n", testenv.Binary(t)))
	tarballs := strings.Fields(h.run("node", abs(t, "pack.js"), h.home+"/out", dist))
	if len(tarballs) != 4 {
		t.Fatalf("packed %v", tarballs)
	}
	linux, windows, asFile, toPublish := tarballs[0], tarballs[1], tarballs[2], tarballs[3]
	h.env = append(h.env, "npm_config_offline=false",
		"npm_config_registry="+registry(t, []string{linux, windows, toPublish}))

	h.run("dsh", "plugin", "--profile", "web", "add", asFile)
	if found, _ := filepath.Glob(h.home + "/profiles/web/node_modules/dsh-glovebox*"); len(found) != 1 {
		t.Errorf("a tarball that is installed as a file must take nothing from a registry, but there are %q", found)
	}

	h.run("dsh", "plugin", "--profile", "headless", "add", "dsh-glovebox")
	if _, err := os.Stat(h.home + "/profiles/headless/node_modules/dsh-glovebox-win32-x64"); err == nil {
		t.Error("another platform's binary was installed")
	}
	h.runsThePackedBinary(filepath.Base(testenv.Binary(t)))
}

// This is the way that docs/dsh.md gives.
func TestPackedFromOneBinary(t *testing.T) {
	t.Parallel()
	h := bare(t)
	tarballs := strings.Fields(h.run("node", abs(t, "pack.js"), "out", testenv.Binary(t)))
	h.env = append(h.env, "npm_config_offline=false", "npm_config_registry="+registry(t, nil))
	h.run("dsh", append([]string{"plugin", "--profile", "headless", "add"}, tarballs...)...)
	h.runsThePackedBinary("/node_modules/dsh-glovebox-linux-")
}

func (h *harness) runsThePackedBinary(path string) {
	testenv.Backend(h.t, "native")
	h.write(h.home+"/glovebox/config.toml", "backend = 'native'")
	h.start()
	h.expect("python", object{"code": "print(6 * 7)"}, "42\n")
	binary, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", h.child()))
	must(h.t, err)
	contains(h.t, binary, path)
	h.finish()
}
