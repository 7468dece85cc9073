package cli

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/nomad"
	"github.com/neap/neap/internal/policy"
)

func TestRunSkipsThePoliciesThatImportSkips(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"app.hcl":     "scaling \"web\" {\ntype = \"horizontal\"\nmin = 7\nmax = 9\npolicy {}\n}",
		"cluster.hcl": "scaling \"web\" {\nmin = 2\nmax = 4\npolicy {}\n}",
		"job.hcl":     "job \"shop\" {}",
	} {
		expect.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	pool := &v1alpha1.NodePool{}
	pool.Name = "web"
	set := policy.NewSet(policy.Options{Pools: nomad.FixedPools{pool}, Log: log})
	flags := policyFlags{paths: []string{folder}}
	expect.Must(t, flags.load(set, log))
	if floor := set.Floors()["web"].Nodes; floor != 2 || strings.Count(logged.String(), "keep Nomad Autoscaler running") != 2 {
		t.Errorf("the floor is %d, after\n%s", floor, &logged)
	}

	expect.Must(t, os.Remove(filepath.Join(folder, "cluster.hcl")))
	expect.Must(t, flags.load(set, log))
	if len(set.Floors()) > 0 || !strings.Contains(logged.String(), "level=WARN") {
		t.Errorf("with no cluster policy the floors are %v, after\n%s", set.Floors(), &logged)
	}
}
