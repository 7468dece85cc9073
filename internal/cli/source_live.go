package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/kube"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
)

// readLive reads the orchestrator and the cloud, if any is named, and writes to neither.
func (s *source) readLive(ctx context.Context, log *slog.Logger) (err error) {
	f := s.flags
	onNomad := f.nomad != "" || len(s.jobs) > 0
	switch {
	case onNomad && (f.kubeconfig != "" || len(s.in.Objects) > 0):
		return errors.New("a plan is for Kubernetes or for Nomad, and this input has some of each")
	case f.kubeconfig != "" && len(s.in.Objects) > 0:
		return fmt.Errorf("with --kubeconfig, -f takes pools, groups and node classes, not objects such as %q; "+
			"to try new workloads, give them with a dump of the cluster", s.in.Objects[0].GetName())
	}
	env := cloudEnv{cluster: f.cluster, nomad: f.nomad, catalog: s.catalog, groups: s.in.Groups, readOnly: true, log: log}
	if f.kubeconfig != "" {
		env.kube, err = loadKubeconfig(f.kubeconfig)
		if err != nil {
			return err
		}
	}
	var provider cloud.Provider
	if f.cloud.name != "" {
		provider, err = f.cloud.open(ctx, env)
		if err != nil {
			return err
		}
		defer closeProvider(provider)
	}
	if onNomad {
		err = s.readNomad(ctx, log)
	} else if env.kube != nil {
		err = s.readKubernetes(ctx, env, provider)
	}
	if err == nil && provider != nil {
		s.cloud, err = inventory.ReadOnce(ctx, provider, s.Config())
	}
	return err
}

// Config implements adapter.Pools.
func (s *source) Config() adapter.Config {
	return adapter.Config{Pools: s.in.Pools, Classes: s.in.Classes}
}

func (s *source) readKubernetes(ctx context.Context, env cloudEnv, provider cloud.Provider) error {
	options := kube.Options{Namespace: s.flags.namespace, Files: s, ClassKinds: classKindsOf(provider), Log: env.log}
	cluster, err := kube.New(env.kube, options)
	if err == nil {
		err = cluster.Read(ctx)
	}
	if err != nil {
		return fmt.Errorf("read the cluster: %w", err)
	}
	s.readLessons(ctx, cluster.Store(), env.log)
	config := cluster.Config()
	s.cluster = new(cluster.View().Cluster)
	s.in.Pools = config.Pools
	s.in.Classes = config.Classes
	return nil
}

func (s *source) readNomad(ctx context.Context, log *slog.Logger) error {
	options := nomad.Options{Address: s.flags.nomad, Name: s.flags.cluster, Pools: s, Log: log}
	cluster, dialect, err := nomad.Read(ctx, options, s.jobs)
	s.cluster = &cluster
	s.dialect = dialect
	if err != nil || options.Address == "" {
		return err
	}
	stored, err := nomad.OpenStore(options)
	if err == nil {
		s.readLessons(ctx, stored, log)
	}
	return err
}

// readLessons takes what earlier nodes have taught the controller.
func (s *source) readLessons(ctx context.Context, stored adapter.Store, log *slog.Logger) {
	ledger, err := stored.Ledger(ctx)
	if err == nil {
		s.lessons, err = store.LessonsOf(ledger)
	}
	if err != nil {
		log.Warn("the plan goes by the present nodes alone, as the ledger cannot be read", "error", err)
	}
}

// applyReading puts each node in its instance's group, and tightens the settings by the cloud's limits.
func applyReading(reading *inventory.Reading, cluster *model.Cluster, settings *model.Settings) {
	groups := reading.Listing.GroupsByInstance()
	cluster.Nodes = slices.Clone(cluster.Nodes)
	for i, node := range cluster.Nodes {
		cluster.Nodes[i] = new(*node)
		cluster.Nodes[i].Group = cmp.Or(groups[model.KeyOf(node.ProviderID)], node.Group)
	}
	*settings = market.Tighten(*settings, reading.Limits)
}
