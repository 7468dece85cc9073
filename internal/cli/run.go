package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/web"
)

// runFlags are the flags of `neap run`.
type runFlags struct {
	cloud  *cloudFlags
	tuning *tuningFlags
	logs   *logFlags
	policy *policyFlags

	kube kubeRunFlags

	nomadAddress, cluster, catalog, listen string
	files                                  []string
	leaseDuration                          time.Duration
	dryRun, trustLoopback                  bool
}

func newRunCommand() *cobra.Command {
	f := &runFlags{}
	cmd := &cobra.Command{
		Use:   "run --cloud NAME [--kubeconfig FILE | --nomad ADDRESS]",
		Short: "Run the autoscaler",
		Long: `Run buys machines for waiting work and gives back those that are not needed, until it is
stopped. Several replicas may run: they elect a leader in the orchestrator.

On Kubernetes, pools are NodePool resources unless the files of -f hold any. SIGHUP reads
the files again.

With --dry-run it writes nothing to the cluster or the cloud, and reports what it would do.`,
		Example: `  # Watch what Neap would do, beside the present autoscaler
  neap run --cloud aws --cluster-name prod --dry-run

  # Try it on a test cluster, with machines that are simulated
  neap run --cloud sim --kubeconfig ~/.kube/test

  # Scale a Nomad cluster, to at most 200 nodes
  neap run --cloud aws --cluster-name prod --nomad http://127.0.0.1:4646 -f pools.yaml --max-nodes 200`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	f.cloud = addCloudFlags(flags)
	f.tuning = addTuningFlags(flags)
	f.logs = addLogFlags(flags)
	f.policy = addPolicyFlags(flags)
	f.kube.addFlags(flags)
	addNomadFlag(flags, &f.nomadAddress, "scale the Nomad cluster at this `address`, and not Kubernetes")
	flags.StringVar(&f.cluster, "cluster-name", "", "the `name` that marks this cluster's machines in the cloud")
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "a file or folder of pools, node classes and groups; may be repeated")
	flags.StringVar(&f.catalog, "catalog", "", "a CSV `file` of machines and prices, for clouds that have none of their own")
	flags.StringVar(&f.listen, "listen", "127.0.0.1:8085", "the `address` of the dashboard, metrics and health checks; empty for none")
	flags.BoolVar(&f.trustLoopback, "trust-loopback", true, "serve callers on loopback without a token; turn it off if a proxy passes others on from there")
	flags.DurationVar(&f.leaseDuration, "lease-duration", 15*time.Second, "how long after a leader's death another replica takes over")
	flags.BoolVar(&f.dryRun, "dry-run", false, "write nothing, and report what would be done")
	cmd.MarkFlagsMutuallyExclusive("nomad", "kubeconfig")
	cmd.MarkFlagsMutuallyExclusive("nomad", "namespace")
	return cmd
}

// check refuses flags that contradict each other or would be ignored.
func (f *runFlags) check() error {
	if f.leaseDuration < 2*time.Second {
		return errors.New("--lease-duration must be at least 2s")
	}
	return cmp.Or(f.cloud.check(), f.tuning.check())
}

func (f *runFlags) run(cmd *cobra.Command) error {
	if err := f.check(); err != nil {
		return err
	}
	log, err := f.logs.open(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	klog.SetSlogLogger(log.With("library", "client-go"))
	hangups := notifyHangups()
	files, err := readPoolFiles(f.files, cmd.InOrStdin())
	if err != nil {
		return err
	}
	if err := f.findNomad(files.Config().Pools); err != nil {
		return err
	}

	var listener net.Listener
	if f.listen != "" {
		listener, err = net.Listen("tcp", f.listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer listener.Close()
	}

	ctx := cmd.Context()
	provider, platform, err := f.connect(ctx, files, log)
	defer closeProvider(provider)
	if err != nil {
		return err
	}
	site := web.New(web.Options{
		Version: version(), Simulated: f.cloud.name == "sim", Leader: platform.leader,
		Reviewer: platform.reviewer, DistrustLoopback: !f.trustLoopback, Log: log,
	})
	c := &controller{platform: platform, site: site, dryRun: f.dryRun, options: engine.Options{
		Cluster: platform.cluster, Store: platform.store, Cloud: provider,
		Observer: site, Log: log,
		Settings: &f.tuning.settings, Timers: f.tuning.timers, NoSteering: f.tuning.noSteering, Seed: f.tuning.seed,
	}}
	c.options.Floors, c.options.Pools, err = f.policy.open(ctx, platform.pools, c.status, log)
	if err != nil {
		return err
	}

	log.Info("started", "version", version(), "cloud", provider.Name(), "dryRun", f.dryRun)
	defer log.Info("stopped")
	parts, ctx := errgroup.WithContext(ctx)
	if listener != nil {
		log.Info("serving the dashboard", "url", "http://"+listener.Addr().String())
		parts.Go(func() error { return site.Serve(ctx, listener) })
	}
	parts.Go(func() error { return platform.watch(ctx) })
	parts.Go(func() error { return c.run(ctx) })
	parts.Go(func() error { return reloadOn(ctx, hangups, log, files.reload) })
	return parts.Wait()
}

// connect opens the cloud and then the orchestrator, which has to know the cloud's kinds of node
// class. It may return a provider with an error.
func (f *runFlags) connect(ctx context.Context, files *poolFiles, log *slog.Logger) (cloud.Provider, *orchestrator, error) {
	catalog, err := readCatalog(f.catalog)
	if err != nil {
		return nil, nil, err
	}
	var config *rest.Config
	if f.nomadAddress == "" {
		config, err = loadKubeconfig(f.kube.kubeconfig)
		if err != nil {
			return nil, nil, err
		}
	}
	provider, err := f.cloud.open(ctx, cloudEnv{
		cluster: f.cluster, kube: config, nomad: f.nomadAddress, catalog: catalog, groups: files.groups, readOnly: f.dryRun, log: log,
	})
	if err != nil {
		return nil, nil, err
	}

	host, _ := os.Hostname() // It only helps people to tell who leads.
	env := orchestratorEnv{
		cluster: f.cluster, identity: host + "_" + strings.ToLower(rand.Text()[:8]),
		leaseDuration: f.leaseDuration, readOnly: f.dryRun, log: log,
	}
	if len(f.files) > 0 {
		env.pools = files
	}
	var platform *orchestrator
	if config != nil {
		platform, err = f.kube.connect(ctx, config, env, provider, f.tuning.settings)
	} else {
		platform, err = connectNomad(ctx, f.nomadAddress, env)
	}
	return provider, platform, err
}
