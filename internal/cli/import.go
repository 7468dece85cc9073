package cli

import "github.com/spf13/cobra"

// UNBUILT
func newImportCommand() *cobra.Command { return &cobra.Command{Use: "import", Hidden: true} }
