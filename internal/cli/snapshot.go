package cli

import (
	"bytes"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/snapshot"
)

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Save all that a decision depends on, for plan to replay",
		Long: `Snapshot prints the cluster, the pools and the prices as one JSON document. It holds names, labels
and sizes, and no Secret, environment value, command line or image.

One from the running controller replays with that controller's time, seed, timers and back-offs.`,
		Example: `  neap snapshot --server http://127.0.0.1:8085 > snapshot.json
  neap snapshot --kubeconfig ~/.kube/config --catalog prices.csv > snapshot.json
  neap plan -f snapshot.json`,
		Args: cobra.NoArgs,
	}
	sources := addSourceFlags(cmd)
	server := addServerFlag(cmd, sources)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		take := sources.snapshot
		if server.address != "" {
			take = server.snapshot
		}
		snap, err := take(cmd)
		if err != nil {
			return err
		}
		return snapshot.Write(cmd.OutOrStdout(), snap)
	}
	return cmd
}

func (f *sourceFlags) snapshot(cmd *cobra.Command) (*model.Snapshot, error) {
	source, err := f.read(cmd)
	if err != nil {
		return nil, err
	}
	snap, err := source.snapshot(cmd.ErrOrStderr())
	fmt.Fprint(cmd.ErrOrStderr(), source.prices.Text(model.Cost{}))
	return snap, err
}

// snapshot reads what the controller sends, so that one that cannot be replayed is noticed now.
func (s *serverFlag) snapshot(cmd *cobra.Command) (*model.Snapshot, error) {
	body, err := s.get(cmd.Context(), "api/snapshot", nil, snapshot.MaxBytes)
	if err != nil {
		return nil, err
	}
	snap, err := snapshot.Read(bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	return snap, nil
}
