package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (u *user) recipe(heading string) string { return u.example("docs/recipes.md", heading, "python") }

func TestRecipePlotALargeCSV(t *testing.T) {
	u := newUser(t, "docker")
	var rows strings.Builder
	for i := range 12000 {
		region := []string{"华东", "华南", "华北", "西部", "东北"}[i%5]
		fmt.Fprintf(&rows, "2025-%02d-%02d,%s,SKU-%08d,%d\n", i%12+1, i%28+1, region, i, (i%12+1)*(i%5+1))
	}
	file, err := os.Create(u.path("sales.csv"))
	u.must(err)
	w, copies := bufio.NewWriter(file), 200_000_000/rows.Len()+1
	_, _ = w.WriteString("\ufeff日期,地区,商品,销量\n")
	for range copies {
		_, _ = w.WriteString(rows.String())
	}
	u.must(w.Flush())
	u.must(file.Close())

	r := u.serve("--mode", "read-only", "--timeout", "5m").python(u.recipe("Plot a large CSV")).
		succeeds(fmt.Sprint(copies*12000, " rows\n"), fmt.Sprint(copies*200*12*5)).lacks("[stderr]")
	u.pictures(r, 1)
	u.must(os.WriteFile(filepath.Join(t.ArtifactDir(), "sales.png"), r.images[0], 0o644))
}

func TestRecipeRunTheTests(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.needs("pytest")
		u.write("shop/__init__.py", "def total(prices): return sum(prices)\n")
		u.write("tests/test_shop.py", `import subprocess, sys, shop
def test_total(): assert shop.total([1, 2]) == 3
def test_file(tmp_path): (tmp_path / "a").write_text("数据")
def test_child(capfd):
    subprocess.run([sys.executable, "-c", "import shop; print('ok')"], check=True)
    assert capfd.readouterr().out == "ok\n"
def test_broken(): assert shop.total([]) == 1
`)
		for _, mode := range []string{"read-only", "workspace-write"} {
			u.serve("--mode", mode).python(u.recipe("Run a project's tests")).
				fails("assert 0 == 1", "1 failed, 3 passed in", "[exit code: 1]").lacks("[sandbox").lacks("[stderr]")
			if _, err := os.Stat(u.path("shop/__pycache__")); (err == nil) != (mode == "workspace-write") {
				u.Errorf("under %s, __pycache__: %v", mode, err)
			}
		}
	})
}

func TestRecipeDownloadAndUnpack(t *testing.T) {
	onEachBackend(t, func(u *user) {
		archive := zipOf(files{"数据/a.csv": "n\n1\n2\n", "blob": strings.Repeat("\x00\xff\x10\x11", 1<<18)})
		mux := http.NewServeMux()
		mux.Handle("/latest", http.RedirectHandler("/data.zip", http.StatusFound))
		mux.HandleFunc("/data.zip", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
		server := httptest.NewServer(mux)
		defer server.Close()

		c := u.serve("--allow-net", server.Listener.Addr().String(), "--program-net=false")
		request := args{"url": server.URL + "/latest", "followRedirects": true}
		c.call("http_request", request).expect(true, "a pointer to", []string{"saveTo"})
		request["saveTo"] = "downloads/data.zip"
		c.call("http_request", request).
			expect(u.read("downloads/data.zip") == string(archive), "the exact file at", []string{"downloads/data.zip"})
		c.python(u.recipe("Download and unpack an archive")).succeeds("数据/a.csv 6\n", "blob 1048576\n")
		if got := u.read("data/数据/a.csv"); got != "n\n1\n2\n" {
			u.Errorf("unpacked %q", got)
		}
	})
}

func TestRecipeMapOverAProcessPool(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.write("rates.py", "RATE = 2\n")
		u.serve("--mode", "read-only").python(`import multiprocessing, rates
from concurrent.futures import ProcessPoolExecutor
def work(n):
    return rates.RATE * n
if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            print(sum(pool.map(work, range(1000), chunksize=50)))`).is(strings.Repeat("999000\n", 3))
	})
}

func TestRecipeEditAndCommit(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.repository()
		c := u.serve()
		c.python(`import pathlib; pathlib.Path("README.md").write_text("new\n"); pathlib.Path("数据.txt").touch()`).
			succeeds()
		c.python(shell("git status --porcelain")).is(u.host("git", "status", "--porcelain"))
		c.python(shell("git diff; git switch -qc fix; git add -A; git commit -qm 'Adjust it'; "+
			"git config --list; env; cat ~/.git* || true")).
			succeeds("-old\n+new\n", "lei@example.test").lacks("hunter2").lacks("credential.helper").lacks("[sandbox")
		got := u.host("git", "log", "-1", "--format=%s %an <%ae> %D") + u.host("git", "status", "--short")
		if got != "Adjust it 李 Lei <lei@example.test> HEAD -> fix\n" {
			u.Errorf("the host sees %q", got)
		}
	})
}
