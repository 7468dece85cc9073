package launch_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

const introducedPool = "{nomad: {introductionToken: true}}"

// carrying is a cloud that delivers introduction tokens, unless it has a fault.
type carrying struct {
	*fake.Provider
	fault error
}

func (c carrying) CheckIntroduction(cloud.Pool) error { return c.fault }

// issuing is a cluster that gives a new token each time, unless it has a fault.
type issuing struct {
	*parttest.Cluster
	fault error
	lives []time.Duration
}

func (i *issuing) Introduce(_ context.Context, _ model.Labels, life time.Duration) (cloud.Secret, error) {
	if i.fault != nil {
		return "", i.fault
	}
	i.lives = append(i.lives, life)
	return cloud.Secret(fmt.Sprint("secret-", len(i.lives))), nil
}

func introducedBed(t *testing.T) (*parttest.Bed, *issuing) {
	b := parttest.New(t, parttest.Options{Pool: introducedPool, Provider: func(p *fake.Provider) cloud.Provider { return carrying{Provider: p} }})
	issuer := &issuing{Cluster: b.Cluster}
	b.Attempts.Cluster = issuer
	return b, issuer
}

func settleIntroduced(b *parttest.Bed) {
	b.Attempts.Step()
	b.TryAll("cluster.Introduce")
	settle(b)
}

func TestALeaderRepeatsItsIntroductionTokenAndStoresNone(t *testing.T) {
	b, issuer := introducedBed(t)
	c := b.Requested()
	b.Cloud.FailNext(fake.OpLaunch, parttest.ErrNoAnswer)
	b.Cloud.LoseNextReply(fake.OpLaunch)
	settleIntroduced(b)
	b.Pass(b.Turn.Timers.Retry)
	settleIntroduced(b)
	stored, err := json.Marshal(c.Status)
	b.Expect("error", err, nil)
	b.Expect("stored", strings.Contains(string(stored)+string(b.Store.Document.Data), "secret-"), false)
	b.Expect("lives", issuer.lives, []time.Duration{b.Turn.Timers.Launch + b.Turn.Timers.Join})

	var tokens []string
	for _, call := range b.Cloud.Calls(fake.OpLaunch) {
		tokens = append(tokens, string(call.Request.IntroductionToken))
	}
	b.Expect("tokens", tokens, []string{"secret-1", "secret-1"})
	b.Expect("machines", machines(b), 1)
}

func TestASuccessorWaitsForATokenOfItsOwn(t *testing.T) {
	b, issuer := introducedBed(t)
	b.Requested()
	b.Cloud.FailNext(fake.OpLaunch, parttest.ErrNoAnswer)
	settleIntroduced(b)

	next := b.Successor()
	next.Attempts.Cluster = issuer
	issuer.fault = adapter.ErrNoIntroduction
	settleIntroduced(next)
	next.Expect("calls with no token", len(b.Cloud.Calls(fake.OpLaunch)), 1)
	next.Expect("still armed, as the first call may have worked", len(next.Attempts.Armed()), 1)

	issuer.fault = nil
	next.Pass(next.Turn.Timers.Retry)
	settleIntroduced(next)
	calls := b.Cloud.Calls(fake.OpLaunch)
	want := calls[0]
	want.Request.IntroductionToken = "secret-2"
	next.Expect("the second call", calls[1:], []fake.Call{want})
}

func TestNothingIsLaunchedWithoutAnIntroductionToken(t *testing.T) {
	b, issuer := introducedBed(t)
	c := b.Requested()
	issuer.fault = parttest.ErrNoAnswer
	settleIntroduced(b)
	b.Expect("given up after no answer", c.Dropped(), false)

	issuer.fault = fmt.Errorf("%w: too old", adapter.ErrNoIntroduction)
	b.Pass(b.Turn.Timers.Retry)
	settleIntroduced(b)
	b.Expect("given up after a refusal", c.Dropped(), true)
	b.Expect("events", b.Told(effect.ScaleUpFailed), 1)
	b.Expect("calls", len(b.Cloud.Calls(fake.OpLaunch)), 0)
	why, _, _ := strings.Cut(b.Supply.Objection(b.Inventory.Market().Offering("a", parttest.Medium)).Detail, ";")
	b.Expect("why", why, "gets no introduction token: too old")
	b.Expect("avoided by other pools", b.Backoffs.Offering(parttest.Medium) != nil, false)
}

func TestAPoolBuysNothingThatWouldNotGetItsToken(t *testing.T) {
	for want, c := range map[string]struct {
		provider func(*fake.Provider) cloud.Provider
		group    string
	}{
		"the fake provider cannot hand one to a machine": {},
		"no room":                               {provider: func(p *fake.Provider) cloud.Provider { return carrying{p, errors.New("no room")} }},
		"a group starts its machines by itself": {provider: func(p *fake.Provider) cloud.Provider { return carrying{Provider: p} }, group: "workers"},
	} {
		b := parttest.New(t, parttest.Options{Pool: introducedPool, Provider: c.provider})
		offering := &model.Offering{Machine: model.Machine{Pool: "a", Group: c.group}}
		b.Expect("why", b.Supply.Objection(offering).Detail, "has nomad.introductionToken, but "+want)
	}
}
