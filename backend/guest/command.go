package guest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// The exit statuses of a command that could not be started, as in a shell.
const notRunnable, notFound = 126, 127

var errNotFound = errors.New("command not found")

// startCommand starts a program that is not the shim's to run.
func (r *run) startCommand(env variables) error {
	argv := r.Argv
	if r.Shell != "" {
		argv = []string{"bash", "-c", r.Shell}
		if r.root.lookPath("bash", env.folders("PATH"), r.Workdir) == "" {
			argv[0] = "sh"
		}
	}
	env["PWD"] = r.Workdir
	path := r.root.lookPath(argv[0], env.folders("PATH"), r.Workdir)
	err := errNotFound
	if path != "" {
		err = r.execute(r.command(path, argv, env))
	}
	var file string
	if err != nil {
		file = r.root.follow(from(r.Workdir, path))
	}
	if errors.Is(err, syscall.ENOEXEC) && !bytes.ContainsRune(firstLine(file), 0) {
		// It is a script with no #! line.
		script := append([]string{"sh", path}, argv[1:]...)
		err = r.execute(r.command("/bin/sh", script, env))
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		switch _, missing := os.Stat(file); {
		case missing != nil:
			err = errNotFound
		case bytes.HasSuffix(firstLine(file), []byte("\r")):
			err = errors.New("its #! line ends in a carriage return; save it with LF line endings, not CRLF")
		default:
			err = errors.New("the interpreter or loader that it names is missing")
		}
	}
	if errors.Is(err, errNotFound) {
		r.exit.NotFound = argv[0]
	}
	if errors.Is(err, syscall.EACCES) && mountedNoExec(file) {
		r.exit.NoExec, err = true, errors.New("its file system is mounted noexec")
	}
	if errno, isSystems := errors.AsType[syscall.Errno](err); isSystems {
		text := errno.Error()
		err = errors.New(strings.ToUpper(text[:1]) + text[1:]) // as a shell has it
	}
	if err != nil {
		return errors.New(argv[0] + ": " + err.Error())
	}
	return nil
}

func (r *run) command(path string, argv []string, env variables) command {
	c := command{path: path, argv: argv, env: env, dir: r.Workdir}
	if r.TestRun != nil {
		c.stack = r.TestRun.Stack
	}
	return c
}

func (r *run) execute(c command) error {
	p := r.newProcess(r.Connected.Terminal)
	// With no input it gets /dev/null. Tools such as ripgrep search a pipe or a file there in place of the folder.
	if r.inputFile != nil || !r.Connected.Input {
		if p.inputFile = r.inputFile; p.inputFile == nil {
			p.inputFile, p.failure = os.Open(os.DevNull)
		}
		_ = p.theirs[0].Close()
		p.theirs[0] = p.inputFile
	}
	if r.Connected.Channel {
		p.channel = p.socketPair()
	}
	return r.start(p, c)
}

// from returns the path that a process in dir means by name.
func from(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return dir + string(filepath.Separator) + name
}

// lookPath searches as a shell in dir does: a file that cannot be run is chosen only if there is no better.
func (r root) lookPath(name string, folders []string, dir string) (found string) {
	if filepath.Base(name) != name {
		return name
	}
	for _, folder := range folders {
		path := from(dir, filepath.Join(folder, name))
		if runtime.GOOS == "windows" {
			if path, err := exec.LookPath(path); err == nil {
				return path
			}
		} else if info, err := os.Stat(r.follow(path)); err != nil || info.IsDir() {
			continue
		} else if isRunnable(r.follow(path)) {
			return path
		} else if found == "" {
			found = path
		}
	}
	return found
}

func isRunnable(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

func firstLine(path string) []byte {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 256))
	line, _, _ := bytes.Cut(start, []byte("\n"))
	return line
}
