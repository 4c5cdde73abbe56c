// Package guest holds the Python supervisor that is every sandbox's first
// process, and the host's end of the protocol that it speaks on stdio.
//
// The guest's modules (py/) travel in environment variables and are compiled
// when first needed. It forks the program's process before any request comes,
// writes nothing until the host speaks, and exits when its stdin closes.
//
// # Frames
//
// A frame is a kind byte, a stream number and the payload's length, each as 8
// hex digits, then the payload. Towards the guest every 0x10 in a payload is
// followed by an added 0x00, which the length counts: Podman detaches on 0x10
// 0x11. Payloads from the guest are at most 256 KiB. "Fields" are key=value
// strings with NUL between them.
//
//	host                                  guest
//	H  hello: paths to look at            h  fields: version, site, proxy, preload, and
//	                                         for each path seen=DEV INO MTIME MOUNTED WRITABLE
//	R  fields (workdir first; venv,       1  stdout      2  stderr
//	   packages, fonts, ca), two NULs,    n  a note for the result
//	   source. Stream 1: new interpreter  f  fields: the uncaught exception's facts
//	K  kill the program                   g  part of the PNG numbered by the stream
//	                                      x  fields: code (below 0 for a signal), limit, fonts
//
// x comes last, once every other process in the sandbox is dead.
//
// # Relayed connections
//
// The guest opens a stream with O. Then either side sends D (data), W (in
// decimal, how many more bytes it will take), F (no more data) and C (closed).
// The guest may send 128 KiB ahead of W, and the host 1 MiB, so a slow socket
// stalls nothing else. L names a localhost port that the program served itself.
//
// # Trust
//
// The program can take over the guest, so after h nothing that the guest says
// is trusted. Deadlines, caps and network decisions are the host's, and a frame
// that breaks these rules ends the sandbox.
package guest
