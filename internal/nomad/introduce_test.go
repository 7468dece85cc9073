package nomad

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/model"
)

func introducerOf(t *testing.T, log *strings.Builder, serve http.HandlerFunc) *introducer {
	server := httptest.NewServer(serve)
	t.Cleanup(server.Close)
	client, err := api.NewClient(&api.Config{Address: server.URL})
	expect.Must(t, err)
	return &introducer{api: client, log: slog.New(slog.NewTextHandler(log, nil))}
}

func TestAnIntroductionIsForTheNodePoolAndWarnsIfCutShort(t *testing.T) {
	const longest = 30 * time.Minute
	var log strings.Builder
	i := introducerOf(t, &log, func(w http.ResponseWriter, r *http.Request) {
		var request api.ACLIdentityClientIntroductionTokenRequest
		_ = json.NewDecoder(r.Body).Decode(&request) // A request that is not read gives a wrong token.
		claims := fmt.Appendf(nil, `{"iat": 100, "exp": %d}`, 100+min(request.TTL, longest)/time.Second)
		fmt.Fprintf(w, `{"JWT": "%s.%s.signature"}`, request.NodePool, base64.RawURLEncoding.EncodeToString(claims))
	})
	for _, c := range []struct {
		labels   model.Labels
		life     time.Duration
		nodePool string
	}{
		{nil, longest, "default"},
		{model.Labels{LabelNodePool: "gpu"}, longest + time.Minute, "gpu"},
	} {
		token, err := i.Introduce(t.Context(), c.labels, c.life)
		expect.Must(t, err)
		nodePool, _, _ := strings.Cut(string(token), ".")
		expect.Equal(t, "the node pool", nodePool, c.nodePool)
		expect.Equal(t, "warned", strings.Contains(log.String(), "granted=30m0s"), c.life > longest)
	}
}

func TestOnlyALastingFailureToIntroduceIsARefusal(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		refusal    bool
	}{
		{http.StatusForbidden, "Permission denied", `node { policy = "write" }`, true},
		{http.StatusNotFound, "", "Nomad 1.11", true},
		{http.StatusInternalServerError, "all servers should be running version 1.11.0 or later", "Nomad 1.11", true},
		{http.StatusInternalServerError, "No cluster leader", "No cluster leader", false},
		{http.StatusOK, "{}", "the reply has none", false},
	} {
		i := introducerOf(t, &strings.Builder{}, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, c.body, c.status) })
		_, err := i.Introduce(t.Context(), nil, time.Minute)
		if !strings.Contains(fmt.Sprint(err), c.want) || errors.Is(err, adapter.ErrNoIntroduction) != c.refusal {
			t.Errorf("%d %s: got %v", c.status, c.body, err)
		}
	}
}
