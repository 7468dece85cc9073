package nomad

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// scheduler is how a region's servers place work. The zero value is a current release with its defaults.
type scheduler struct {
	algorithm api.SchedulerAlgorithm
	// byNodePool has the algorithms of the node pools that set their own, which only Nomad Enterprise allows.
	byNodePool map[string]api.SchedulerAlgorithm
	// unread says that the token may not read the algorithm.
	unread bool
	// before194 says that a server is older than 1.9.4, which changed how tasks add up and how topologies match.
	before194 bool
}

// spreads goes by the job's node pool, and not by that of the client.
func (s scheduler) spreads(job *api.Job) bool {
	return cmp.Or(s.byNodePool[nodePoolOf(job)], s.algorithm) == api.SchedulerAlgorithmSpread
}

func (s scheduler) warnings() []model.Warning {
	if !s.unread {
		return nil
	}
	return []model.Warning{{
		Reason: model.NotModelled, Object: "scheduler/nomad",
		Detail: "the token may not read the scheduler's algorithm, so binpack is assumed; apply deploy/nomad/policy.hcl again",
	}}
}

func readScheduler(ctx context.Context, server *api.Client) (scheduler, error) {
	found := scheduler{byNodePool: map[string]api.SchedulerAlgorithm{}}
	config, _, err := server.Operator().SchedulerGetConfiguration(fromAnyServer(ctx, ""))
	switch {
	case status(err) == http.StatusForbidden:
		found.unread = true
	case err != nil:
		return found, fmt.Errorf("read the scheduler's configuration: %w", err)
	case config.SchedulerConfig != nil:
		found.algorithm = config.SchedulerConfig.SchedulerAlgorithm
	}
	// Nomad leaves out the node pools that the token may not read.
	pools, _, err := server.NodePools().List(fromAnyServer(ctx, ""))
	if unlessForbidden(err) != nil {
		return found, fmt.Errorf("list node pools: %w", err)
	}
	for _, pool := range pools {
		if pool.SchedulerConfiguration != nil {
			found.byNodePool[pool.Name] = pool.SchedulerConfiguration.SchedulerAlgorithm
		}
	}
	older, err := serverOf(ctx, server, "< 1.9.4")
	found.before194 = older != nil
	return found, err
}
