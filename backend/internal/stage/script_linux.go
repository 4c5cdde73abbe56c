package stage

import (
	"encoding/binary"
	"fmt"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/stage/executor"
)

// A Script is a list of system calls, in the form in which a stage reads it. It can be sent many times.
type Script struct {
	encoded []byte
	// steps has, for each call, the step that it belongs to.
	steps []*Step
	// err says why it cannot be sent.
	err error
}

// A Failure is the step at which a script ended.
type Failure struct {
	Step  Step
	Errno syscall.Errno
}

func (f *Failure) Error() string {
	return strings.TrimSpace(string(f.Step.Op)+" "+strings.TrimPrefix(f.Step.Path, Host)) + ": " + f.Errno.Error()
}

func (f *Failure) Unwrap() error { return f.Errno }

type (
	// A pointer is the place of some of a script's data.
	pointer uintptr
	// A value is the place where a result is kept, and stands for that result.
	value uintptr
)

// file returns one of the descriptors that come with a script.
func file(i int) value { return value(executor.ReceivedAt + 4*i) }

// A compiler builds a Script.
type compiler struct {
	Script
	// memory is the stage's, up to the end of the data.
	memory   []byte
	calls    []executor.Call
	pointers []uintptr
	// pointerArgs are the arguments that are pointers, as offsets from the first call.
	pointerArgs []uintptr
	returned    int
	adopted     int
	step        *Step

	// These are what one step leaves for a later one.
	ruleset value
	lifted  []value
	kept    uint32 // a set of capabilities
}

func newCompiler() *compiler {
	return &compiler{memory: make([]byte, executor.HeaderAt+unsafe.Sizeof(executor.Header{}), 4096), step: &Step{}}
}

// call adds a system call. Each argument is a number, a string, a pointer or a value.
func (c *compiler) call(number uintptr, args ...any) *compiler {
	call := executor.Call{Number: number}
	for i, arg := range args {
		if text, isText := arg.(string); isText {
			arg = c.text(text)
		}
		switch arg := arg.(type) {
		case int:
			call.Args[i] = uintptr(arg)
		case uint64:
			call.Args[i] = uintptr(arg)
		case value:
			call.Args[i], call.Loads = uintptr(arg), call.Loads|1<<i
		case pointer:
			call.Args[i] = uintptr(arg)
			c.pointerArgs = append(c.pointerArgs,
				uintptr(len(c.calls))*unsafe.Sizeof(call)+unsafe.Offsetof(call.Args)+uintptr(8*i))
		default:
			panic(fmt.Sprintf("stage: a %T is not an argument", arg))
		}
	}
	c.calls, c.steps = append(c.calls, call), append(c.steps, c.step)
	return c
}

func (c *compiler) last() *executor.Call { return &c.calls[len(c.calls)-1] }

// tolerate lets the last call fail in these ways.
func (c *compiler) tolerate(errnos ...syscall.Errno) *compiler {
	for _, errno := range errnos {
		c.last().Tolerated |= 1 << errno
	}
	return c
}

// store puts the last call's result at a place.
func (c *compiler) store(at pointer) value {
	c.last().Store = uint32(at)
	return value(at)
}

// result returns that of the last call.
func (c *compiler) result() value { return c.store(c.words(0)) }

// handBack has the descriptor that the last call made sent with the report.
func (c *compiler) handBack() value {
	c.returned++
	return c.store(pointer(executor.ReturnedAt + 4*(c.returned-1)))
}

// bytes adds data, with a NUL after it.
func (c *compiler) bytes(data string) pointer {
	at := pointer(len(c.memory))
	c.memory = append(append(c.memory, data...), make([]byte, 8-len(data)%8)...)
	return at
}

func (c *compiler) text(text string) pointer {
	if strings.Contains(text, "\x00") {
		c.err = &Failure{*c.step, unix.EINVAL}
	}
	return c.bytes(text)
}

// words adds a struct of 64-bit fields.
func (c *compiler) words(fields ...uint64) pointer {
	at := pointer(len(c.memory))
	for _, field := range fields {
		c.memory = binary.NativeEndian.AppendUint64(c.memory, field)
	}
	return at
}

// addPointer adds a field that points to other data.
func (c *compiler) addPointer(to pointer) {
	c.pointers = append(c.pointers, uintptr(c.words(uint64(to))))
}

// texts adds a list such as argv.
func (c *compiler) texts(list []string) pointer {
	texts := make([]pointer, len(list))
	for i, text := range list {
		texts[i] = c.text(text)
	}
	at := c.words()
	for _, text := range texts {
		c.addPointer(text)
	}
	c.words(0)
	return at
}

func (c *compiler) finish() *Script {
	header := executor.Header{Calls: uintptr(len(c.memory)), Returned: uintptr(c.returned), Adopted: uintptr(c.adopted)}
	for _, offset := range c.pointerArgs {
		c.pointers = append(c.pointers, header.Calls+offset)
	}
	memory := append(c.memory, bytesOf(c.calls)...) //nolint:gocritic // The compiler is not used again.
	header.Pointers = uintptr(len(memory))
	memory = append(memory, bytesOf(c.pointers)...)
	if header.End = uintptr(len(memory)); header.End > executor.Capacity {
		c.err = &Failure{*c.step, unix.E2BIG}
	}
	c.encoded = memory[executor.HeaderAt:]
	copy(c.encoded, bytesOf([]executor.Header{header}))
	return &c.Script
}

// bytesOf returns the memory of a slice. A stage is the same binary, so it lays the elements out in the same way.
func bytesOf[T any](list []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(list))), uintptr(len(list))*unsafe.Sizeof(list[0]))
}
