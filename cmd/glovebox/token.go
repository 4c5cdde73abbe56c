package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/spf13/cobra"
)

func tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token",
		Short: "Make a token for a tenant of the team server",
		Long: `Print a new token, and on a second line its SHA-256. Give the first to the
tenant, and put the second in its table in the config:

  tokens = [{name = "laptop", sha256 = "…", expires = 2030-06-30}]`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// The prefix lets a secret scanner, or a person, tell it from its hash.
			token := "glovebox_" + rand.Text() + rand.Text()
			_, err := fmt.Printf("%s\n%x\n", token, sha256.Sum256([]byte(token)))
			return err
		},
	}
}
