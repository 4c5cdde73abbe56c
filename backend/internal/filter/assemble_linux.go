package filter

import (
	"encoding/binary"
	"runtime"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A code is a part of a filter. At the top level, it starts with the call's
// number loaded, and either gives a verdict or leaves the number for the next.
type code = []bpf.Instruction

// The verdicts.
const (
	allow  = unix.SECCOMP_RET_ALLOW
	refuse = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	absent = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// Offsets in the kernel's struct seccomp_data.
const numberAt, architectureAt, argumentsAt = 0, 4, 16

// assemble returns, as an array of struct sock_filter, a filter that allows what rules give no verdict on.
func assemble(rules ...code) []byte {
	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	instructions, err := bpf.Assemble(slices.Concat(
		load(architectureAt), when(bpf.JumpNotEqual, native, give(absent)),
		load(numberAt), when(bpf.JumpGreaterThan, unix.SYS_REMOVEXATTRAT, give(absent)), // x32 too
		slices.Concat(rules...), give(allow)))
	if err != nil {
		panic(err) // The rules are constants.
	}
	var program []byte
	for _, in := range instructions {
		program = append(binary.NativeEndian.AppendUint16(program, in.Op), in.Jt, in.Jf)
		program = binary.NativeEndian.AppendUint32(program, in.K)
	}
	return program
}

func load(offset uint32) code { return code{bpf.LoadAbsolute{Off: offset, Size: 4}} }

// argument loads the low half of one, which is all that the kernel reads of those tested here.
func argument(n uint32) code { return load(argumentsAt + 8*n) }

func give(verdict uint32) code { return code{bpf.RetConstant{Val: verdict}} }

// when runs body if the loaded word passes the test.
func when(test bpf.JumpTest, value uint32, body code) code {
	return append(code{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(body))}}, body...)
}

// on runs body if the loaded word is value.
func on(value uint32, body ...code) code { return when(bpf.JumpEqual, value, slices.Concat(body...)) }

// oneOf gives a verdict if the loaded word is among values.
func oneOf(verdict uint32, values ...uint32) code {
	var tests code
	last := len(values) - 1
	for i, value := range values[:last] {
		tests = append(tests, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(last - i)})
	}
	return append(tests, on(values[last], give(verdict))...)
}
