package nomad

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// introducer gets the tokens that new clients show to servers which enforce client introduction.
type introducer struct {
	api *api.Client
	log *slog.Logger
}

// Introduce implements adapter.Introducer. The token is bound to the node pool alone: one launch
// starts many clients, and their names are not known before they boot.
func (i *introducer) Introduce(ctx context.Context, labels model.Labels, life time.Duration) (cloud.Secret, error) {
	request := &api.ACLIdentityClientIntroductionTokenRequest{NodePool: cmp.Or(labels[LabelNodePool], api.NodePoolDefault), TTL: life}
	reply, _, err := i.api.ACLIdentity().CreateClientIntroductionToken(request, write(ctx))
	switch {
	case status(err) == http.StatusForbidden:
		return "", fmt.Errorf(`%w: Neap's ACL policy needs node { policy = "write" }`, adapter.ErrNoIntroduction)
	case status(err) == http.StatusNotFound, err != nil && strings.Contains(err.Error(), "all servers should be running version"):
		return "", fmt.Errorf("%w: every server, and the agent that Neap talks to, must run Nomad 1.11 or later", adapter.ErrNoIntroduction)
	case err != nil:
		return "", fmt.Errorf("create an introduction token: %w", err)
	case reply.JWT == "":
		return "", errors.New("create an introduction token: the reply has none")
	}
	token := cloud.Secret(reply.JWT)
	// Nomad shortens the life without telling the caller. Most machines boot in far less than they are allowed.
	if granted, known := lifeOf(token); known && granted < life.Truncate(time.Second) {
		i.log.Warn("a client that boots after its introduction token has expired cannot join; raise the servers' max_identity_ttl",
			"asked", life, "granted", granted)
	}
	return token, nil
}

// lifeOf reads from a JWT how long it was issued for.
func lifeOf(token cloud.Secret) (life time.Duration, known bool) {
	_, rest, _ := strings.Cut(string(token), ".")
	payload, _, _ := strings.Cut(rest, ".")
	text, err := base64.RawURLEncoding.DecodeString(payload)
	var claims struct {
		Issued  int64 `json:"iat"`
		Expires int64 `json:"exp"`
	}
	if err != nil || json.Unmarshal(text, &claims) != nil || claims.Expires == 0 {
		return 0, false
	}
	return time.Duration(claims.Expires-claims.Issued) * time.Second, true
}
