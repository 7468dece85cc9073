package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
)

// cloudEnv is what a provider may need from the command that opens it.
type cloudEnv struct {
	// cluster is the name that marks this cluster's machines as its own.
	cluster string
	// At most one of kube and nomad is set: the orchestrator that machines are to join.
	kube  *rest.Config
	nomad string
	// catalog is what --catalog holds, or nil.
	catalog []cloud.MachineType
	// groups are the NodeGroup documents given with -f.
	groups []*v1alpha1.NodeGroup
	// readOnly forbids the provider every write, those of its own background work included.
	readOnly bool
	log      *slog.Logger
}

// cloudOption is one value of --cloud, with the flags that only it reads.
type cloudOption interface {
	addFlags(flags *pflag.FlagSet)
	open(ctx context.Context, env cloudEnv) (cloud.Provider, error)
}

// cloudFlags are --cloud and the flags of every provider.
type cloudFlags struct {
	name    string
	options map[string]cloudOption
	owners  map[string]*pflag.FlagSet
}

func addCloudFlags(flags *pflag.FlagSet) *cloudFlags {
	c := &cloudFlags{
		options: map[string]cloudOption{
			"aws":          &awsOption{},
			"azure":        &azureOption{},
			"clusterapi":   &clusterAPIOption{},
			"externalgrpc": &externalGRPCOption{},
			"gce":          &gceOption{},
			"local":        &localOption{},
			"sim":          &simOption{},
		},
		owners: map[string]*pflag.FlagSet{},
	}
	flags.StringVar(&c.name, "cloud", "", "where machines come from: "+c.names())
	for _, name := range slices.Sorted(maps.Keys(c.options)) {
		c.owners[name] = pflag.NewFlagSet(name, pflag.ContinueOnError)
		c.options[name].addFlags(c.owners[name])
		flags.AddFlagSet(c.owners[name])
	}
	return c
}

func (c *cloudFlags) names() string { return strings.Join(slices.Sorted(maps.Keys(c.options)), ", ") }

// check refuses an unknown cloud, and any flag that the chosen cloud would ignore.
func (c *cloudFlags) check() error {
	if _, ok := c.options[c.name]; !ok {
		return fmt.Errorf("--cloud must be one of %s; got %q", c.names(), c.name)
	}
	return c.checkOwners()
}

// checkOptional is check for a command that can do without a cloud.
func (c *cloudFlags) checkOptional() error {
	if c.name == "" {
		return c.checkOwners()
	}
	return c.check()
}

func (c *cloudFlags) checkOwners() (err error) {
	for name, owned := range c.owners {
		owned.VisitAll(func(flag *pflag.Flag) {
			switch {
			case !flag.Changed || name == c.name:
			case c.name == "":
				err = fmt.Errorf("--%s needs --cloud %s", flag.Name, name)
			default:
				err = fmt.Errorf("--%s is for --cloud %s, not %s", flag.Name, name, c.name)
			}
		})
	}
	return err
}

func (c *cloudFlags) open(ctx context.Context, env cloudEnv) (cloud.Provider, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	provider, err := c.options[c.name].open(ctx, env)
	if err != nil {
		return nil, fmt.Errorf("--cloud %s: %w", c.name, err)
	}
	return provider, nil
}

// closeProvider takes nil for none.
func closeProvider(provider cloud.Provider) {
	if closer, ok := provider.(io.Closer); ok {
		_ = closer.Close() // The command is ending.
	}
}

// classKindsOf takes nil for no provider.
func classKindsOf(provider cloud.Provider) []string {
	if classer, ok := provider.(cloud.Classer); ok {
		return classer.NodeClassKinds()
	}
	return nil
}
