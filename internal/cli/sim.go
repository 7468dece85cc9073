package cli

import "github.com/spf13/cobra"

// UNBUILT
func newSimCommand() *cobra.Command { return &cobra.Command{Use: "sim", Hidden: true} }
