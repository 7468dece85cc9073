package cli

import "github.com/spf13/cobra"

// UNBUILT
func newCatalogCommand() *cobra.Command { return &cobra.Command{Use: "catalog", Hidden: true} }
