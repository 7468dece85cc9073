package cli

import "github.com/spf13/cobra"

// UNBUILT
func newSnapshotCommand() *cobra.Command { return &cobra.Command{Use: "snapshot", Hidden: true} }
