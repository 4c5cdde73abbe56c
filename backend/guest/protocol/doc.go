// Package protocol has the messages that glovebox and its guest exchange, and the link that carries them.
//
// The host speaks first, with [Hello], and then [Start]. From there until [Exit], the guest reports what the program
// does. It sends nothing unasked outside a run, except on connections that are open. It exits when the link closes.
//
// A program cannot touch the guest, but the kernel between them may have a bug. So the host bounds and checks all that
// it is told, and keeps deadlines, caps and network decisions to itself. A frame that breaks the rules ends the link.
package protocol
