// Package broker changes files on behalf of a sandboxed program.
//
// Landlock denies the program every write but those to its scratch folders and to devices. For each call that package
// trap stops, the broker copies the arguments and resolves the path to a folder's descriptor and a last name. In a
// writable mount it then asks the host, makes the call itself, and returns the true result. In a scratch folder it
// lets the kernel go on, so a program that swaps the path meanwhile meets Landlock. Elsewhere it refuses.
//
// Landlock does not cover modes, owners, times or extended attributes, so those calls never go on.
//
// Calls are made one at a time. Every rename in a writable mount is among them, so a path that has been resolved
// there keeps its meaning until the call is made. The guest must have the program's user and no more rights than it,
// so that the kernel's own checks come out the same, and must not be dumpable.
package broker
