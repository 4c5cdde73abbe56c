package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
)

const helpWidth = 80

// addHelp groups the flags in each command's help, completes their values, and explains mistakes in them.
func addHelp(root *cobra.Command, flags *config.Flags) {
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		_, err := fmt.Fprint(cmd.OutOrStderr(), usage(cmd, flags))
		return err
	})

	modes := []string{"read-only", "workspace-write", "danger-full-access"}
	for name, values := range map[string][]string{
		"mode": modes, "max-mode": modes, "public-net": {"none", "http_request", "all"}, "backend": config.Backends,
	} {
		_ = root.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
	}

	root.SetFlagErrorFunc(explainFlag)
	for _, cmd := range root.Commands() {
		if cmd.Args == nil {
			cmd.Args = cobra.ArbitraryArgs
		}
		cmd.Args = cobra.MatchAll(noStrayValue, cmd.Args)
	}
}

// usage shows a command's own flags, and then the settings that act on it. The root shows every setting.
func usage(cmd *cobra.Command, flags *config.Flags) string {
	var sections []string
	section := func(title, body string) {
		if body != "" {
			sections = append(sections, title+":\n"+strings.TrimRight(body, "\n")+"\n")
		}
	}
	commands := ""
	for _, inner := range cmd.Commands() {
		if inner.IsAvailableCommand() {
			commands += fmt.Sprintf("  %-11s %s\n", inner.Name(), inner.Short)
		}
	}
	if commands == "" {
		section("Usage", "  "+cmd.UseLine())
	} else {
		section("Usage", fmt.Sprintf("  %[1]s COMMAND [flags]\n  %[1]s COMMAND --help", cmd.CommandPath()))
	}
	section("Examples", cmd.Example)
	section("Commands", commands)

	var own pflag.FlagSet
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flags.Lookup(flag.Name) != flag {
			own.AddFlag(flag)
		}
	})
	section("Flags", own.FlagUsagesWrapped(helpWidth))
	name := ""
	if cmd.HasParent() {
		name = cmd.Name()
	}
	for _, topic := range flags.Topics(name) {
		// No setting has a short form, so the column for those is dropped.
		section(topic.Title, strings.ReplaceAll("\n"+topic.Flags.FlagUsagesWrapped(helpWidth+4), "\n    ", "\n")[1:])
	}
	return strings.Join(sections, "\n")
}
