// Package journal keeps what runs changed in a workspace, so that any of them can be listed and undone.
//
// A [Recorder] is told of each path just before a run first changes it, and copies what is there. When the run ends,
// it compares those paths alone, so the size of the workspace costs nothing and other people's edits are not blamed
// on the run. A recorder knows nothing of sandboxes: a program, an upload and an undo are all runs.
//
// Paths are the host's, absolute and clean. Whoever names them is not trusted: each is judged by the policy, and is
// reached one folder at a time with no link followed.
//
// Any number of processes may share a journal, and any of them may be killed. docs/undo.md specifies the files.
package journal
