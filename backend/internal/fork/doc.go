// Package fork makes sandboxes by forking a template: an interpreter that has loaded its modules and stopped there.
//
// A backend starts the template as it would any sandbox, with the changes that [Layout] lists. Its interpreter then
// runs template.py, which returns once in each fork, after it has made that fork a sandbox of its own. The template's
// guest serves them all.
//
// The template's stdin is a Unix stream socket. The host sends it 8 bytes of length and the settings in JSON,
// and then one byte for each fork, with descriptors: stdin, stdout, stderr, a socket for the answer, and
// the files by which to join a cgroup. The fork answers with its own pidfd once it is confined, or with a reason.
//
// A template is less confined than its forks, and they inherit its memory, so it must never run a caller's
// code or read a caller's data. It therefore finds nothing at the path of any mount: the mounts wait in a
// folder that nothing refers to, and each fork puts them in place.
//
// Ordinary spares serve instead if a preloaded module leaves a thread, an open file or shared memory; if the
// interpreter or its search path lies in a mount; under gVisor; without Linux 5.12 and user namespaces; or if a trial
// fork fails.
package fork
