package cli

import "github.com/spf13/cobra"

// UNBUILT
func newPlanCommand() *cobra.Command { return &cobra.Command{Use: "plan", Hidden: true} }
