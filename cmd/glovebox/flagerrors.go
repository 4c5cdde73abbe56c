package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var errPackages = errors.New("--packages only turns installing on or off, as --packages=false; " +
	"to install a package, use glovebox python --with PACKAGE")

// explainFlag rewords the parser's complaint about a flag's value, which speaks of Go's functions.
func explainFlag(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := bad.GetFlag()
		want := map[string]string{
			"bool":     "true or false",
			"int":      "a whole number",
			"float64":  "a number with no unit, such as 5 or 0.5",
			"duration": "a time with a unit, such as 24h",
		}[flag.Value.Type()]
		switch {
		case flag.Name == "packages":
			return errPackages
		case want != "":
			err = fmt.Errorf("--%s takes %s, not %q", flag.Name, want, bad.GetValue())
		default:
			err = fmt.Errorf("--%s: %w", flag.Name, bad.Unwrap())
		}
	}
	if errors.As(err, new(*pflag.NotExistError)) && (cmd.Name() == "python" || cmd.Name() == "agent") {
		return fmt.Errorf("%w; see %s --help, or put the program's own flags after --", err, cmd.CommandPath())
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// noStrayValue catches a value after a switch and a space, which would pass for an argument.
func noStrayValue(cmd *cobra.Command, args []string) error {
	ours := os.Args
	if dash := slices.Index(ours, "--"); dash >= 0 {
		ours = ours[:dash]
	} else if cmd.Name() == "exec" && len(args) > 0 {
		ours = ours[:len(ours)-len(args)+1] // Those after the command's name are the command's.
	}
	for i, word := range ours[:len(ours)-1] {
		name, long := strings.CutPrefix(word, "--")
		flag, next := cmd.Flags().Lookup(name), ours[i+1]
		if !long || flag == nil || flag.Value.Type() != "bool" || !slices.Contains(args, next) {
			continue
		}
		switch _, err := os.Stat(next); {
		case err == nil:
		case strings.EqualFold(next, "true") || strings.EqualFold(next, "false"):
			return fmt.Errorf("write %s=%s, with an equals sign", word, strings.ToLower(next))
		case name == "packages" && cmd.Flags().Lookup("with") != nil && next != "-":
			return errPackages
		}
	}
	return nil
}
