package lifecycle

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/rights"
)

func socketPair() (ours, theirs *os.File, err error) { return rights.Pair(unix.SOCK_STREAM) }
