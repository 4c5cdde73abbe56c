// Package trap stops a program's system calls with seccomp, and lets the guest answer them.
//
// A stopped call's memory and descriptors stay the program's, which can change them at any moment. So what a handler
// has read says nothing of what the kernel will do after Continue.
//
// Calls of another ABI, such as a 32-bit program's, all fail with ENOSYS.
package trap
