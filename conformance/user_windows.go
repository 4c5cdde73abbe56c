package conformance

import "os/exec"

func asOrdinaryUser(*exec.Cmd) {}
