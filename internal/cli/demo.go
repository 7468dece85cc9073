package cli

import "github.com/spf13/cobra"

// UNBUILT
func newDemoCommand() *cobra.Command { return &cobra.Command{Use: "demo", Hidden: true} }
