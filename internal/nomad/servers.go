package nomad

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// serverOf returns one of the region's live servers whose release meets any of the constraints, or nil.
// A release that is no version meets none.
func serverOf(ctx context.Context, client *api.Client, constraints ...string) (*api.AgentMember, error) {
	gossip, err := client.Agent().MembersOpts(query(ctx, ""))
	if err != nil {
		return nil, fmt.Errorf("list servers: %w", err)
	}
	region := cmp.Or(api.DefaultConfig().Region, gossip.ServerRegion)
	for _, server := range present(gossip.Members) {
		for _, constraint := range constraints {
			if server.Status == "alive" && server.Tags["region"] == region && is("build", model.Semver, constraint).Matches(server.Tags) {
				return server, nil
			}
		}
	}
	return nil, nil
}
