package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/nomad"
	"github.com/neap/neap/internal/provider/local"
)

type localOption struct{ config local.Config }

func (o *localOption) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.config.Dir, "local-dir", "", "the `folder` of the clients of --cloud local, shared by all replicas (default: one in the temporary folder)")
	flags.StringVar(&o.config.Program, "local-nomad", "nomad", "the `program` that --cloud local runs as a client")
	flags.StringVar(&o.config.Extra, "local-config", "", "an HCL `file` of further agent configuration for the clients of --cloud local")
	flags.IntVar(&o.config.MaxClients, "local-max-clients", 20, "the most clients that --cloud local runs")
}

func (o *localOption) open(_ context.Context, env cloudEnv) (cloud.Provider, error) {
	config := o.config
	config.Catalog = env.catalog
	config.ReadOnly = env.readOnly
	if config.Dir == "" {
		sum := sha256.Sum256(fmt.Append(nil, os.Geteuid(), " ", env.cluster))
		config.Dir = filepath.Join(os.TempDir(), fmt.Sprintf("neap-%x", sum[:4]))
	}
	if env.readOnly {
		return local.New(config)
	}
	if env.nomad == "" {
		return nil, errors.New("its machines are Nomad clients, so it needs --nomad")
	}
	client, err := nomad.NewAPI(env.nomad)
	if err != nil {
		return nil, err
	}
	config.Server, err = client.Status().Leader()
	if err != nil {
		return nil, fmt.Errorf("find the Nomad leader: %w", err)
	}
	// Its clients run any job's command on this machine, with no isolation.
	if server, err := netip.ParseAddrPort(config.Server); err != nil || !server.Addr().IsLoopback() {
		return nil, fmt.Errorf("it joins only a server that advertises a loopback address, and the leader is at %q", config.Server)
	}
	regions, err := client.Regions().List()
	if err != nil || len(regions) == 0 {
		return nil, errors.Join(errors.New("cannot tell Nomad's region"), err)
	}
	config.Region = cmp.Or(os.Getenv("NOMAD_REGION"), regions[0])
	env.log.Info("local clients run until Neap removes them, and outlast this process", "folder", config.Dir)
	return local.New(config)
}
