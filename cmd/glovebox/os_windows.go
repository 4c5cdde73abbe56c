package main

import "os"

// Windows has no job control, and no signal for a new size of the window.

func ignoreSuspend()                  {}
func programSignals() []os.Signal     { return nil }
func windowChanges() <-chan os.Signal { return nil }
func inBackground() bool              { return false }
func inputIsWaiting() bool            { return false }
