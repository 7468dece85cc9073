package cli

import "github.com/spf13/cobra"

// UNBUILT
func newWhyCommand() *cobra.Command { return &cobra.Command{Use: "why", Hidden: true} }
