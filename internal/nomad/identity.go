package nomad

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// credential is the token with which Neap calls Nomad.
type credential struct {
	api *api.Client
	// isIdentity says that it is a workload identity. That is a JWT, where an ACL token is a UUID.
	isIdentity bool
}

func credentialOf(server *api.Client) credential {
	return credential{api: server, isIdentity: strings.Contains(api.DefaultConfig().SecretID, ".")}
}

// checkDrains returns an error if a server is known to refuse Neap's drains. Such a server allows all
// that comes before one, so Neap would move a client's work and then be unable to remove it.
func (c credential) checkDrains(ctx context.Context) error {
	if !c.isIdentity {
		return nil
	}
	// The election waits for a Nomad that is out of reach, and reports one that forbids.
	server, _ := serverOf(ctx, c.api, "< 1.6.10", ">= 1.7.0, < 1.7.7")
	if server == nil {
		return nil
	}
	return fmt.Errorf("the server %s runs Nomad %s, which drains no client for a workload identity: upgrade it, or give Neap "+
		"an ACL token or, with ACLs off, an agent's HTTP address and no token; see docs/nomad-deploy.md", server.Name, server.Tags["build"])
}
