// Package guest holds the Python supervisor that is every sandbox's first process, and the host's end of the
// protocol that it speaks on stdio.
//
// # Inside the sandbox
//
// The guest's modules (py/) travel in environment variables, and each is compiled when it is first imported.
// gb_start forks at once. The parent is the supervisor (gb_supervisor), whose features are handlers in one event
// loop (gb_loop). The child is the program's process (gb_program): it takes the variables that are meant for
// programs, imports what is to be preloaded, and waits for the request. Then it runs Python (gb_python) or becomes
// a command (gb_command). The supervisor writes nothing until the host speaks, and exits when its stdin closes.
//
// # Frames
//
// A frame is a kind byte, a stream number and the payload's length, each as 8 hex digits, then the payload. Towards
// the guest every 0x10 in a payload is followed by an added 0x00, which the length counts: Podman detaches on 0x10
// 0x11. Payloads from the guest are at most 256 KiB. "Fields" are key=value strings with NUL between them.
//
// From the host:
//
//	H  hello: paths to look at, with NUL between them, each after h if it should be hidden, w for the workspace,
//	   or else -. It may come again, before R
//	R  the request: fields (see Request.encode), two NULs, and the source
//	I  input; an empty frame ends it
//	Z  the terminal has a new size, which is the stream: rows<<16 | columns
//	S  send the program's process group the signal whose number is the stream
//	K  kill the program; the stream has 1 set to flush its output first, and 2 to take its stack
//
// From the guest:
//
//	h  the answer to H, with more to come if the stream is 1. Fields: version, site, proxy, preload, and for each
//	   path seen=DEVICE INODE MTIME MOUNTED WRITABLE CONTENT SHARE; shut if the workspace cannot be listed;
//	   foreign for each mount that the backend did not expect
//	1  stdout
//	2  stderr
//	i  the program has taken as many bytes of input as the stream says
//	n  a note for the result
//	f  fields: the facts of an uncaught exception, a notebook's habit (gb_habits), or the command that was not found
//	t  the stack, as Python's faulthandler writes it
//	g  part of the PNG whose number is the stream
//	x  fields: code (below 0 for a signal), cpu (microseconds), memory, read, limit
//
// x comes last, once every other process in the sandbox is dead.
//
// The program's process speaks the same frames to the supervisor, on two pipes. It sends w, with the processor time
// that it has used and any failure of preloading, and is answered with R. Its n and f go on to the host.
//
// # Relayed connections
//
// Either side opens a stream with O, the host numbering its own from 1<<31. Then either sends D (data), W (in decimal,
// how many more bytes it will take), F (no more data) and C (closed; with a payload, reset). The guest may send 128 KiB
// ahead of W, and the host 1 MiB, so a slow socket stalls nothing else. L names a localhost port that the program
// served itself. The payload of O says what the stream is for. Y accepts it, and a C that comes first refuses it.
//
//	(empty)                   from the guest: a connection to the proxy; there is no Y
//	connect ADDRESS PORT      from the guest: a connection made without a proxy (gb_direct)
//	unroutable ADDRESS PORT   from the guest: one that it could not catch
//	query MESSAGE             from the guest: DNS. Y has an address and ports to listen on, a newline and the answer
//	PORT                      from the host: a connection to the program's server (gb_visitors)
//	ports                     from the host: Y lists the ports on which the program listens
//
// # Writes
//
// After [Watch], the program's process installs a seccomp filter (gb_filter) that stops each call which can change a
// file. The supervisor (gb_writes) says so in h, with watched or unwatched, and announces the paths in w frames:
// fields write, change, move, fill, new, open, rest, missed and unnamed, which [Watcher] explains. Unless its stream is
// 0, the call waits for an A frame with that stream, whose payload is empty or an errno to fail with. An r frame is a
// write that the sandbox is about to refuse: fields errno, path and missing, and stream 1 for a probe.
//
// A program can change a path after it has been read. So this is a net under mistakes, and only mounts confine.
//
// # Trials
//
// For a [Trial], P frames come before R, each a file's path, a NUL and its content. The guest sends p when the test has
// run to its end, and before x the collected files in c frames, whose stream is the file's place in the list.
//
// # Turns
//
// A request with a [Turn] leaves the interpreter alive: its x has alive, and another R may follow. A K whose stream has
// 4 set ends a pause, or interrupts a cell and kills it only if it goes on for 2 s. The program's process begins each
// cell with s, and ends it with d: its status, processor time, memory and any conflict.
//
// # Trust
//
// Until R, nothing from the workspace has run, except where it cannot touch the supervisor (gb_early, which the
// program's process asks for with e). So h is believed. After R the program can take the guest over, and
// nothing that the guest says is trusted. Deadlines, caps and network decisions are the host's, and a frame that
// breaks these rules ends the sandbox.
package guest
