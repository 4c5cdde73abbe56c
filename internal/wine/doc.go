// Package wine holds the tests that run the Windows build under Wine, on a real
// Docker engine. A proxy maps drive C to Wine's folder, as Docker Desktop maps
// it into its virtual machine.
//
//	.ci/extended windows
package wine
