// Package journal keeps what runs changed in a workspace, so that any of them can be listed and undone. An undo takes
// back exactly what its runs did, or it refuses and touches nothing.
//
// A [Recorder] hears of each change just before it is made, and keeps what it would destroy. It hears again when the
// change has been made, or the file has been closed, and takes the path's state then as the run's result.
// So the size of the workspace costs nothing, and what others do meanwhile is not blamed on the run. A recorder knows
// nothing of sandboxes: a program, an upload and an undo are all runs. A run that lasts is stored in steps.
//
// While a step lasts, each path that it has touched has a slot, and every change to a slot is logged first, so that a
// step can be recovered after a crash. When the step ends, its slots become the entries of a [Run].
//
// An undo first takes its runs back in a plan, which is a tree in memory over the disk. It then takes all the space
// that it needs, and only then changes the user's files.
//
// Paths are the host's, absolute and clean. Whoever names them is not trusted: each is judged by the policy, and is
// reached one folder at a time with no link followed.
//
// # Files, version 2
//
// Any number of processes may share a journal, and any of them may be killed.
//
//	journal/WORKSPACE/        the first 32 hex digits of the SHA-256 of its real path
//	  lock                    held by an undo, and while runs are dropped
//	  unrecorded              its time is when a run that could write last left no record
//	  open/ID/                a run that has not ended: lock, log.jsonl and copies
//	  done/ENDED-BYTES-ID/    one that has: run.json and copies. ENDED is 20 digits of nanoseconds since 1970
//	  snapshots/              whole copies of files that programs still have open, named DEVICE-INODE-SIZE-CTIME
//
// A step's ID is its own id, a dot and its run's. A copy is named by a number. It is a file's earlier contents with
// their holes, or only the spans that its entry's patch names, or the removed file itself. For a moved folder it is the
// names of the files that went along, each ending in a zero byte.
//
// run.json is a [Run], with its entries in order of path. log.jsonl has a logLine on each line; a cut last line is
// ignored, and a log that is read-only lacks lines that did not fit. The time of an open run's lock is renewed while it
// lasts, and a run whose lock is free was interrupted. Paths and the targets of links are percent-encoded, and zeros
// are left out. Fields may be added within a version. A higher version is refused.
//
// Version 1 differs in what it lacks. A rename is a removal and a creation, every copy is whole, an undo's one target
// is in undoes, and the log's own time was renewed.
package journal
