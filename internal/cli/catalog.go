package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/report"
)

type catalogFlags struct {
	file  string
	cloud *cloudFlags
}

func newCatalogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "catalog",
		Short: "Print the machines and prices on offer",
		Long: `Catalog prints a cloud's offerings as the CSV that --catalog takes. With no flags it prints the
built-in catalog, which is simulated. Given a file, it checks it and prints it back.`,
		Example: `  neap catalog -o table
  neap catalog --cloud aws --aws-region eu-west-1 > prices.csv
  neap catalog --cloud gce --gce-project shop --gce-location us-central1 > prices.csv
  neap catalog --cloud azure --azure-location eastus > prices.csv
  neap catalog --catalog prices.csv -o table`,
		Args: cobra.NoArgs,
	}
	f := catalogFlags{cloud: addCloudFlags(cmd.Flags())}
	output := addOutputFlag(cmd, "csv", "table")
	cmd.Flags().StringVar(&f.file, "catalog", "", "a CSV `file` of machines and prices")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		types, err := f.read(cmd)
		if err != nil {
			return err
		}
		if f.file == "" && (f.cloud.name == "" || f.cloud.name == "sim") {
			fmt.Fprintln(cmd.ErrOrStderr(), report.Simulated)
		}
		if output.format == "csv" {
			return catalog.Write(cmd.OutOrStdout(), types)
		}
		_, err = io.WriteString(cmd.OutOrStdout(), report.Catalog(types))
		return err
	}
	return cmd
}

func (f *catalogFlags) read(cmd *cobra.Command) ([]cloud.MachineType, error) {
	if err := f.cloud.checkOptional(); err != nil {
		return nil, err
	}
	if f.cloud.name == "" && f.file == "" {
		return catalog.Simulated(), nil
	}
	types, err := readCatalog(f.file)
	if err != nil || f.cloud.name == "" {
		return types, err
	}
	log := warningLog(cmd.ErrOrStderr())
	provider, err := f.cloud.open(cmd.Context(), cloudEnv{catalog: types, readOnly: true, log: log})
	if err != nil {
		return nil, err
	}
	defer closeProvider(provider)
	seller, ok := provider.(cloud.Catalog)
	if !ok {
		return nil, errors.New("--cloud " + f.cloud.name + " sells through groups, and has no catalog")
	}
	return seller.MachineTypes(cmd.Context(), cloud.Pool{})
}
