// Package kernel tells what this machine's Linux can do, for the backends whose sandboxes run on it.
package kernel
