package cli

import "github.com/spf13/cobra"

// UNBUILT
func newReleaseCommand() *cobra.Command { return &cobra.Command{Use: "release", Hidden: true} }
