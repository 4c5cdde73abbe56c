package guest

import (
	"errors"
	"net"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// On Windows there is no terminal, channel or account of usage, and descendants are left to the backend's job.

func (c command) standardFiles() []*os.File { return c.files[:3] }

func (c command) attributes() *syscall.SysProcAttr {
	var attributes syscall.SysProcAttr
	for _, file := range c.files[3:] {
		handle := syscall.Handle(file.Fd())
		_ = syscall.SetHandleInformation(handle, syscall.HANDLE_FLAG_INHERIT, syscall.HANDLE_FLAG_INHERIT)
		attributes.AdditionalInheritedHandles = append(attributes.AdditionalInheritedHandles, handle)
	}
	return &attributes
}

func descriptorNames(files []*os.File) (names []string) {
	for _, file := range files[3:] {
		names = append(names, strconv.FormatUint(uint64(file.Fd()), 10))
	}
	return names
}

// Windows has no gentler signal for another process.
func (c *child) kill()                      { _ = c.process.Kill() }
func (c *child) signal(syscall.Signal)      { c.kill() }
func (c *child) signalGroup(syscall.Signal) { c.kill() }
func (*child) killGroup()                   {}
func (*child) largest() int64               { return 0 }

func (*process) socketPair() *os.File                     { return nil }
func asConn(*os.File) (net.Conn, error)                   { return nil, errors.ErrUnsupported }
func readNow(*os.File, []byte) int                        { return 0 }
func openTerminal(root, protocol.Size) (*terminal, error) { return nil, errors.ErrUnsupported }
func (*terminal) resize(protocol.Size)                    {}
func childrensTime() time.Duration                        { return 0 }
