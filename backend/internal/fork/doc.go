// Package fork makes sandboxes by forking, which costs a fraction of starting one.
//
// A backend starts a template as it would any sandbox, with the changes that [Layout] lists. Its guest starts a zygote,
// which forks a reaper for each sandbox, as package stage describes. It also starts an interpreter, which loads its
// modules and is then forked into each sandbox that is to run Python. That one guest serves them all.
//
// The template's stdin is a Unix socket of packets. The host sends a [stage.Interior], and then one byte for each fork,
// with descriptors: the guest's end of the link, and the files by which to join a cgroup. The first byte on the link
// comes with the reaper's pidfd once the sandbox is made. Anything else there says why it could not be.
//
// A template is less confined than its forks, and they inherit its memory, so it must never run a caller's
// code or read a caller's data. It therefore finds nothing at the path of any mount: the mounts wait in a
// folder that nothing refers to, and each fork puts them in place.
//
// Ordinary spares serve instead if a preloaded module leaves a thread, an open file or shared memory; if the
// interpreter or its search path lies in a mount; under gVisor; without Linux 5.12 and user namespaces; or if a trial
// fork fails.
package fork
