// Package filter assembles the seccomp filters that glovebox installs itself.
//
// They name what is refused. Calls newer than the list, and those of other ABIs, look absent.
// None refuses seccomp itself, so the guest can add a filter of its own, with a listener.
package filter
