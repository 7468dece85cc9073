package cli

import "github.com/spf13/cobra"

// UNBUILT
func newRunCommand() *cobra.Command { return &cobra.Command{Use: "run", Hidden: true} }
