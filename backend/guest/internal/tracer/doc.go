// Package tracer reaps a program and its descendants, and keeps signals from failing the calls that package trap stops.
//
// A signal that arrives before the guest has received a stopped call fails it with EINTR, unless the handler has
// SA_RESTART. Programs do not expect that of a call such as mkdir. So the guest traces them, stops at signals alone,
// and has the kernel restart such a call. It lets go of a process that another tracer wants.
package tracer
