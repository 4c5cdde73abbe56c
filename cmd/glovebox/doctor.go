package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/images"
	"github.com/glovebox-sh/glovebox/images/unpacked"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

type diagnosis struct {
	Version string `json:"version"`
	Config  string `json:"config,omitempty"`
	// Selected is the backend that these settings would use.
	Selected string     `json:"selected"`
	Backends []*finding `json:"backends"`
}

type finding struct {
	Name        string              `json:"name"`
	OK          bool                `json:"ok"`
	Detail      string              `json:"detail,omitempty"`
	Python      string              `json:"python,omitempty"`
	Enforcement string              `json:"enforcement,omitempty"`
	Guarantees  *backend.Guarantees `json:"guarantees,omitempty"`
	Advice      []string            `json:"advice,omitempty"`
	Forking     string              `json:"forking,omitempty"`
	Differing   []string            `json:"differingTools,omitempty"`
	Error       string              `json:"error,omitempty"`
}

func doctorCommand(flags *config.Flags) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Try each backend, and show what it enforces here",
		Long: `Run a program in the workspace on each backend, and show what the backend
enforces, what is missing and the fix. Nothing is downloaded. The exit status is
0 if the backend that your settings select works.`,
		Example: "  glovebox doctor\n  glovebox doctor --runtime runsc --json",
		Args:    cobra.NoArgs,
		RunE: withSettings(flags, func(_ *cobra.Command, s *config.Settings, _ []string) error {
			_, err := s.Plugin()
			if err != nil {
				return err
			}
			d := diagnose(interruptible(), s)
			if asJSON {
				err = printJSON(d)
			} else {
				_, err = fmt.Print(d)
			}
			for _, f := range d.Backends {
				if f.Name == d.Selected && f.OK {
					return err
				}
			}
			return exitStatus(1)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	return cmd
}

func diagnose(ctx context.Context, s *config.Settings) diagnosis {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	d := diagnosis{Version: buildVersion(), Selected: s.Backend}
	if _, err := os.Stat(s.File); err == nil {
		d.Config = s.File
	}
	var all sync.WaitGroup
	for _, name := range []string{"native", "docker", "oci", "kubernetes"} {
		f := &finding{Name: name}
		d.Backends = append(d.Backends, f)
		all.Go(func() {
			if err := f.examine(ctx, s); err != nil {
				f.Error = err.Error()
			}
		})
	}
	all.Wait() // choose relies on the trials that passed
	if s.Backend == "auto" || s.Backend == "container" {
		d.Selected = "none"
		if b, err := choose(ctx, s); err == nil {
			if info, err := b.Check(ctx, s.Image); err == nil {
				d.Selected = info.Name
			}
		}
	}
	return d
}

func (f *finding) examine(ctx context.Context, s *config.Settings) error {
	if f.Name == "kubernetes" && s.Kubernetes == (config.Kubernetes{}) && s.Backend != f.Name {
		return errors.New("not tried; a [kubernetes] table in the config sets it up")
	}
	b := newBackend(f.Name, s)
	info, err := b.Check(ctx, s.Image)
	if errors.Is(err, backend.ErrNoImage) && f.Name != "kubernetes" {
		return fmt.Errorf("%w; run %s", err, fetchCommand(f.Name, s.Image))
	} else if err != nil {
		return err
	}
	f.Detail, f.Guarantees, f.Advice = info.Detail, &info.Guarantees, info.Advice
	passed, err := runTrial(ctx, s, b, info)
	if err != nil {
		return err
	}
	f.OK, f.Python, f.Enforcement = true, passed.python, passed.enforcement
	f.Advice = append(f.Advice, passed.advice...)
	if f.Guarantees.Changes = passed.unwatched == ""; !f.Guarantees.Changes {
		f.Advice = append(f.Advice, "Results have no changes, programs cannot be undone, and --disk is refused, "+
			"because writes cannot be watched: "+passed.unwatched+".")
	}
	c, cleanUp, err := trialConfig(s, b)
	if err != nil {
		return err
	}
	defer cleanUp()
	if f.Name == "native" {
		f.Differing = differingTools(ctx, c)
	}
	if s.Fork {
		f.Forking = forkingFinding(ctx, c)
	}
	return nil
}

// fetchCommand is the command that gives docker or oci its image.
func fetchCommand(name, image string) string {
	switch {
	case name == "docker" && (image == "" || image == images.Default()):
		return "glovebox image build"
	case image == "":
		image = unpacked.Default
	}
	return "glovebox image pull --backend " + name + " " + image
}

func (d diagnosis) String() string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "  %-9s %s\n", label, strings.ReplaceAll(inert.Message(value), "\n", "\n          "))
		}
	}
	fmt.Fprintln(&text, "glovebox", d.Version)
	line("config", d.Config)
	line("selected", d.Selected)
	for _, f := range d.Backends {
		if f.OK {
			fmt.Fprintf(&text, "\n%s: works, with %s enforcement (Python %s)\n", f.Name, f.Enforcement, f.Python)
		} else {
			fmt.Fprintf(&text, "\n%s: not ready\n", f.Name)
		}
		line("using", f.Detail)
		if g := f.Guarantees; g != nil {
			enforced, missing := sortGuarantees(*g)
			line("enforces", strings.Join(enforced, ", "))
			line("missing", strings.Join(missing, ", "))
		}
		line("forking", f.Forking)
		if len(f.Differing) > 0 {
			line("tools", "these differ inside, or are missing; --read FOLDER shows a folder:\n"+
				strings.Join(f.Differing, "\n"))
		}
		line("advice", strings.Join(f.Advice, "\n"))
		line("cause", f.Error)
	}
	return text.String()
}

func sortGuarantees(g backend.Guarantees) (enforced, missing []string) {
	add := func(name string, holds bool) {
		if holds {
			enforced = append(enforced, name)
		} else {
			missing = append(missing, name)
		}
	}
	add("files", g.Files)
	add("guarded paths", g.Mounts)
	add("no network", g.Network)
	add("gated network", g.Loopback)
	add("own processes", g.Processes)
	add("changes and undo", g.Changes)
	add("memory", g.Memory)
	add("cpus", g.CPUs)
	add("pids", g.Pids)
	return enforced, missing
}
