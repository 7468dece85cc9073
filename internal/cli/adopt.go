package cli

import "github.com/spf13/cobra"

// UNBUILT
func newAdoptCommand() *cobra.Command { return &cobra.Command{Use: "adopt", Hidden: true} }
