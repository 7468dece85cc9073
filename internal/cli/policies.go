package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/spf13/pflag"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/policy"
)

// policyFlags are the flags of `neap run` for metric policies.
type policyFlags struct {
	paths      []string
	prometheus string
}

func addPolicyFlags(flags *pflag.FlagSet) *policyFlags {
	p := &policyFlags{}
	flags.StringArrayVar(&p.paths, "policy", nil, "a file or folder of Nomad Autoscaler cluster policies, read again on SIGHUP (repeatable)")
	flags.StringVar(&p.prometheus, "prometheus", "", "the `URL` of the Prometheus that policies query")
	return p
}

// open puts the policies in force until the context ends. It returns their floors, which are nil
// if there are no policies, and the pools as the engine is to see them.
func (p *policyFlags) open(ctx context.Context, pools adapter.Pools, status func() *engine.Status, log *slog.Logger) (adapter.Floors, adapter.Pools, error) {
	if len(p.paths) == 0 {
		if p.prometheus != "" {
			return nil, nil, errors.New("--prometheus is for the policies of --policy")
		}
		return nil, pools, nil
	}
	options := policy.Options{Pools: pools, Status: status, Log: log}
	if p.prometheus != "" {
		if address, err := url.Parse(p.prometheus); err != nil || address.Host == "" {
			return nil, nil, errors.New("--prometheus must be a URL such as http://prometheus:9090")
		}
		client, err := promapi.NewClient(promapi.Config{Address: p.prometheus})
		if err != nil {
			return nil, nil, err
		}
		options.Prometheus = promv1.NewAPI(client)
	}
	set := policy.NewSet(options)
	if err := p.load(set, log); err != nil {
		return nil, nil, err
	}
	hangups := notifyHangups()
	go set.Run(ctx)
	go func() {
		_ = reloadOn(ctx, hangups, log.With("of", "policies"), func() error { return p.load(set, log) })
	}()
	return set, set, nil
}

func (p *policyFlags) load(set *policy.Set, log *slog.Logger) error {
	var all []*policy.Policy
	for _, path := range p.paths {
		files := []string{path}
		if entries, err := os.ReadDir(path); err == nil {
			files = nil
			for _, entry := range entries {
				if name := entry.Name(); name[0] != '.' && slices.Contains([]string{".hcl", ".json"}, strings.ToLower(filepath.Ext(name))) {
					files = append(files, filepath.Join(path, name))
				}
			}
		}
		if len(files) == 0 {
			return fmt.Errorf("--policy %s holds no .hcl or .json file", path)
		}
		for _, file := range files {
			data, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			parsed, err := policy.Parse(file, data)
			if err != nil {
				return err
			}
			for _, skipped := range parsed.Skipped {
				log.Info("skipped a policy", "file", file, "policy", skipped.Object, "why", skipped.Why)
			}
			all = append(all, parsed.Policies...)
		}
	}
	if len(all) == 0 {
		log.Warn("--policy holds no cluster policy that is enabled, so no pool has a floor from it")
	}
	return set.Load(all)
}
