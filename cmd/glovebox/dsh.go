package main

// This file has what the DeepSeek Harness plugin starts. plugin/dsh is the other end.

import (
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/mcpserver"
	"github.com/glovebox-sh/glovebox/policy"
)

// serveDSH does not check the current folder, since each call names its workspace.
func serveDSH(s *config.Settings) error {
	s.Listen = "" // The same config may serve a team too.
	ctx := interruptible()
	session, end, err := pooled(s, true)
	if err != nil {
		return err
	}
	defer end()
	maxMode, _ := policy.ParseMode(s.MaxMode) // It has been checked, and may be empty.
	return mcpserver.ServeStdio(ctx, mcpserver.NewDSH(session, buildVersion(), maxMode))
}
