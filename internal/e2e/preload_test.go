package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// signalling returns the end of a module, which holds a lock for as long as its process lives.
func (u *user) signalling() string {
	const code = `import fcntl
open("/dev/null", "w").close()  # This is the one write that does not wait.
lock = open(%q)
fcntl.flock(lock, fcntl.LOCK_SH)
`
	return fmt.Sprintf(code, u.write("imported.lock", ""))
}

// awaitSpare waits, while no call is running, until a spare has imported such a module.
func (u *user) awaitSpare() {
	u.Helper()
	lock := flock.New(u.path("imported.lock"))
	testenv.Await(u, "a spare has preloaded", func() bool {
		free, err := lock.TryLock()
		u.must(errors.Join(err, lock.Unlock()))
		return !free
	})
}

// isPreloaded tells whether the module named early was there before the program began.
const isPreloaded = "import sys; print('early' in sys.modules)"

func TestPreloadFromPackages(t *testing.T) {
	on(t, func(u *user) {
		u.needs("pip")
		wheel := wheelOf("early", "1.0", "py3-none-any", files{"early.py": u.signalling()})
		u.newIndex().add("early-1.0-py3-none-any.whl", wheel)
		c := u.serve("--preload", "early")
		c.python(isPreloaded, "early").is("False\n")
		u.awaitSpare()
		c.python(isPreloaded, "early").is("True\n")
		c.python("import early").fails("No module named 'early'")
	}, "native", "docker")
}

func TestPreloadFromAVenv(t *testing.T) {
	u := newUser(t, "native")
	signalling := u.signalling()
	module := u.write(filepath.Join(u.venv(), "early.py"), signalling)
	c := u.serve("--preload", "early")
	c.python(isPreloaded).is("False\n")
	u.awaitSpare()
	c.python(isPreloaded).is("True\n")

	u.awaitSpare()
	u.write(module, "edited = True\n"+signalling)
	c.python("import early; print(early.edited)").is("True\n")
	u.awaitSpare()
	u.write("early.py", "print('the project has its own')")
	c.python("import early").is("the project has its own\n")
}

func TestPreloadDoesNothingUntilItsCall(t *testing.T) {
	u := newUser(t, "native")
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	// Each thread sets about one thing that must wait.
	u.write(filepath.Join(u.venv(), "eager.py"), fmt.Sprintf(`import socket, threading, urllib.request
def write(): open(%[1]q + "/file", "w").close()
def bind(): socket.socket(socket.AF_UNIX).bind(%[1]q + "/socket")
def fetch(): urllib.request.urlopen(%[2]q)
threads = [threading.Thread(target=work) for work in (write, bind, fetch)]
for thread in threads: thread.start()
for thread in threads: thread.join(0.2)
`, u.path("made"), server.URL)+u.signalling())
	u.must(os.Mkdir(u.path("made"), 0o777))
	c := u.serve("--preload", "eager", "--allow-net", server.Listener.Addr().String())
	made := func() int {
		entries, _ := os.ReadDir(u.path("made"))
		return len(entries) + int(requests.Load())
	}
	c.python("1").succeeds()
	u.awaitSpare()
	if n := made(); n != 0 {
		t.Errorf("a spare did %d things outside any call", n)
	}
	if c.python("import eager; [thread.join() for thread in eager.threads]").succeeds(); made() != 3 {
		t.Errorf("the call did %d of the 3 things", made())
	}
}
