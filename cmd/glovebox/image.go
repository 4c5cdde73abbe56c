package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/images"
	"github.com/glovebox-sh/glovebox/images/unpacked"
)

func imageCommand(flags *config.Flags) *cobra.Command {
	cmd := &cobra.Command{Use: "image", Short: "Build, pull or prune images", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(buildCommand(flags), pullCommand(flags), pruneCommand(flags))
	return cmd
}

func buildCommand(flags *config.Flags) *cobra.Command {
	options := images.BuildOptions{Progress: os.Stderr}
	cmd := &cobra.Command{
		Use:   "build",
		Short: "Build the default image in your container engine",
		Example: "  glovebox image build\n" +
			"  glovebox image build --base mirror.example/debian:trixie-slim --host-network",
		Args: cobra.NoArgs,
		RunE: withSettings(flags, func(_ *cobra.Command, s *config.Settings, _ []string) error {
			ctx := interruptible()
			if err := delivery.Build(ctx, s.StateDir); err != nil {
				return err
			}
			if err := images.Build(ctx, options); err != nil {
				return err
			}
			_, err := fmt.Println(images.Default())
			return err
		}),
	}
	cmd.Flags().StringVar(&options.Base, "base", "", "the Debian `IMAGE` to build on (default debian:trixie-slim)")
	cmd.Flags().StringVar(&options.Mirror, "mirror", "", "the `URL` of a Debian mirror to take packages from")
	cmd.Flags().BoolVar(&options.HostNetwork, "host-network", false, "build with the host's network")
	return cmd
}

func pullCommand(flags *config.Flags) *cobra.Command {
	return &cobra.Command{
		Use:   "pull REF",
		Short: "Pull an image, with your registry credentials",
		Long: "Pull an image into your container engine or, for the oci backend or with no\n" +
			"engine, into glovebox's own cache.",
		Example: "  glovebox image pull python:3.13-slim\n  glovebox image pull --backend oci docker-archive:image.tar",
		RunE: withSettings(flags, func(_ *cobra.Command, s *config.Settings, args []string) error {
			if len(args) != 1 {
				return errors.New("name one image, as in glovebox image pull python:3.13-slim")
			}
			ctx, ref := interruptible(), args[0]
			toEngine := s.Backend != "oci" && !strings.HasPrefix(ref, "docker-archive:")
			if toEngine && s.Backend != "docker" && os.Getenv("DOCKER_HOST")+os.Getenv("DOCKER_CONTEXT") == "" {
				_, err := newBackend("docker", s).Check(ctx, ref)
				toEngine = err == nil || errors.Is(err, backend.ErrNoImage)
			}
			if toEngine {
				return images.Pull(ctx, ref, images.PullOptions{Progress: os.Stderr})
			}
			image, err := unpacked.Cache{StateDir: s.StateDir, Progress: os.Stderr}.Pull(ctx, ref)
			if err != nil {
				return err
			}
			note(fmt.Sprintf("%s is ready for the oci backend (%s)", ref, image.ID))
			return image.Close()
		}),
	}
}

func pruneCommand(flags *config.Flags) *cobra.Command {
	var keep time.Duration
	cmd := &cobra.Command{
		Use:     "prune",
		Short:   "Remove the oci backend's unpacked images that nothing is using",
		Example: "  glovebox image prune\n  glovebox image prune --keep 720h",
		Args:    cobra.NoArgs,
		RunE: withSettings(flags, func(_ *cobra.Command, s *config.Settings, _ []string) error {
			pruned, err := unpacked.Cache{StateDir: s.StateDir}.Prune(interruptible(), keep)
			for _, ref := range pruned.Removed {
				fmt.Println("removed", ref)
			}
			fmt.Printf("freed %s; %d in use\n", units.BytesSize(float64(pruned.Bytes)), pruned.InUse)
			return err
		}),
	}
	cmd.Flags().DurationVar(&keep, "keep", 0, "keep images that were used within this `TIME`")
	return cmd
}
