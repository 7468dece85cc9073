package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/kube/devicecel"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/migrate"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
	"github.com/neap/neap/internal/report"
	"github.com/neap/neap/internal/snapshot"
)

// source is all that was read, before any work is done on it.
type source struct {
	flags *sourceFlags
	in    manifest.Input
	jobs  []nomad.File
	// saved, if set, is a snapshot that is replayed as it is.
	saved *model.Snapshot
	// cluster is set unless it is to be worked out from the files' objects.
	cluster *model.Cluster
	dialect adapter.Dialect
	// lessons are those of a live cluster's ledger.
	lessons []byte
	preview *migrate.Preview
	catalog []cloud.MachineType
	// cloud is set if the supply comes from --cloud.
	cloud *inventory.Reading

	// market and prices are set with the snapshot. A saved one has no market.
	market *market.Market
	prices report.Prices
}

func (f *sourceFlags) read(cmd *cobra.Command) (*source, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	s := &source{flags: f}
	s.in.Divert = s.divert
	s.in.Compile = devicecel.Compile
	if err := s.in.ReadPaths(f.files, cmd.InOrStdin()); err != nil {
		return nil, err
	}
	if s.saved != nil {
		if flag := f.given("filename"); flag != "" {
			return nil, fmt.Errorf("a snapshot is replayed with its own catalog and settings, so --%s cannot go with it", flag)
		}
		if len(s.in.Objects)+len(s.in.Pools)+len(s.in.Groups)+len(s.in.Peers)+len(s.jobs) > 0 {
			return nil, errors.New("a snapshot is replayed as it is, so no other file can go with it")
		}
		return s, nil
	}
	var err error
	s.preview, err = migrate.NewPreview(&s.in)
	if err != nil {
		return nil, err
	}
	s.catalog, err = readCatalog(f.catalog)
	if err != nil {
		return nil, err
	}
	return s, s.readLive(cmd.Context(), warningLog(cmd.ErrOrStderr()))
}

// divert takes the files that are not manifests.
func (s *source) divert(name string, head []byte, file io.Reader) (taken bool, err error) {
	switch {
	case snapshot.Starts(head) && s.saved != nil:
		err = errors.New("only one snapshot can be replayed at a time")
	case snapshot.Starts(head):
		s.saved, err = snapshot.Read(file)
		if err == nil {
			// No decision rests on the bound, so a replay may as well show it.
			s.saved.Unbounded = false
		}
	case nomad.IsJob(name, head):
		job := nomad.File{Name: name}
		job.Data, err = io.ReadAll(io.LimitReader(file, manifest.MaxObjectBytes+1))
		if len(job.Data) > manifest.MaxObjectBytes {
			err = fmt.Errorf("a file of jobs is larger than the limit of %d MiB", manifest.MaxObjectBytes>>20)
		}
		s.jobs = append(s.jobs, job)
	default:
		return false, nil
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return true, err
}

// notes say what was passed over or assumed in the input.
func (s *source) notes() []string {
	if s.preview == nil {
		return s.in.Warnings
	}
	return slices.Concat(s.in.Warnings, s.preview.Warnings)
}

// snapshot builds the model, and prints what had to be assumed on the way.
func (s *source) snapshot(warnings io.Writer) (*model.Snapshot, error) {
	if s.saved != nil {
		s.prices.Simulated = s.saved.Simulated
		return s.saved, nil
	}
	defer func() {
		for _, warning := range s.notes() {
			fmt.Fprintln(warnings, "warning:", report.Printable(warning))
		}
	}()
	now := time.Now().UTC().Truncate(time.Second)
	settings := s.flags.tuning.settings
	cluster := sync.OnceValues(func() (model.Cluster, error) { return s.buildCluster(now, &settings) })
	offer, err := s.offer(cluster)
	if err != nil {
		return nil, err
	}
	if err := offer.Recall(s.lessons); err != nil {
		fmt.Fprintln(warnings, "warning: the plan goes by the present nodes alone, as the ledger is damaged:", err)
	}
	if s.dialect != nil {
		offer.Describe = s.dialect.Describe
	}
	snap, joined, err := s.in.Join(cluster, offer, now)
	if err != nil {
		return nil, err
	}
	s.market = joined
	snap.Simulated = s.prices.Simulated
	snap.Settings = settings
	snap.Seed = s.flags.tuning.seed
	return snap, nil
}

func (s *source) buildCluster(now time.Time, settings *model.Settings) (model.Cluster, error) {
	if s.cluster == nil {
		cluster, err := s.in.Cluster(now)
		if err != nil {
			return model.Cluster{}, err
		}
		s.cluster = &cluster
		s.in.DropObjects()
	}
	s.preview.Adopt(s.cluster)
	if err := s.adoptWorkers(); err != nil {
		return model.Cluster{}, err
	}
	if s.cloud != nil {
		applyReading(s.cloud, s.cluster, settings)
	}
	return *s.cluster, nil
}

// adoptWorkers does what --adopt says.
func (s *source) adoptWorkers() error {
	pool := s.flags.adopt
	if pool == "" {
		return nil
	}
	if !slices.ContainsFunc(s.in.Pools, func(p *v1alpha1.NodePool) bool { return p.Name == pool }) {
		return fmt.Errorf("--adopt: the input has no NodePool %q", pool)
	}
	s.cluster.Nodes = slices.Clone(s.cluster.Nodes)
	for i, node := range s.cluster.Nodes {
		if node.Pool == "" && !node.ControlPlane {
			s.cluster.Nodes[i] = node.AdoptedBy(pool)
		}
	}
	return nil
}
