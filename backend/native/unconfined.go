package native

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// self names the running binary on Linux, even if it has been replaced or cannot be reached by its path.
const self = "/proc/self/exe"

type unconfined struct{ finder *python.Finder }

func (u *unconfined) Check(ctx context.Context, _ string) (backend.Info, error) {
	return u.info(ctx, backend.Spec{})
}

func (u *unconfined) info(ctx context.Context, spec backend.Spec) (backend.Info, error) {
	if err := ctx.Err(); err != nil {
		return backend.Info{}, err
	}
	install, err := u.finder.Find(ctx, python.NewWorkspace(spec).Lenient())
	if err != nil {
		return backend.Info{}, err
	}
	return describe(install, "unconfined"), nil
}

func (u *unconfined) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	if err := checkCommand(spec); err != nil {
		return nil, err
	}
	info, err := u.info(ctx, spec)
	if err != nil {
		return nil, err
	}
	if len(spec.Argv) == 0 {
		guest, err := protocol.Binary()
		if err != nil {
			return nil, err
		}
		spec.Argv = []string{guest}
	}
	program := spec.Argv[0]
	if program == "python3" {
		program = info.Python
	}
	cmd := exec.Command(program, spec.Argv[1:]...)
	cmd.Dir = string(filepath.Separator)
	cmd.Env = slices.Concat(hostEnv(), []string{protocol.PythonEnv + "=" + info.Python}, spec.Env)
	if runtime.GOOS == "linux" {
		binary, err := os.Open(self)
		if err != nil {
			return nil, err
		}
		defer binary.Close()
		cmd.ExtraFiles = []*os.File{binary}
	}
	p := &process{}
	p.Description = info
	if err := p.spawnGroup(cmd); err != nil {
		return nil, inert.Error(p.Abandon(fmt.Errorf("cannot start %s: %w", program, err)))
	}
	return p, nil
}

// hostEnv returns the few variables of ours that a program needs in order to run at all.
func hostEnv() []string {
	names := []string{"HOME", "PATH", "TMPDIR"}
	if runtime.GOOS == "windows" {
		names = append(names, "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP",
			"USERPROFILE", "USERNAME", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA")
	}
	env := []string{} // to package exec, nil means everything
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}
