package launch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/store"
)

// introduction is an attempt's need of a token with which its machines join.
//
// The token is kept in memory alone. Every call by one leader carries the same, and a successor gets another.
type introduction struct {
	needed bool
	token  cloud.Secret
}

// resumedIntroduction is that of an attempt which an earlier leader stored.
func resumedIntroduction(a *attempt) introduction {
	request, _ := store.LaunchRequest(&a.Attempt) // A damaged request is never sent.
	return introduction{needed: request.Introduce}
}

func (i introduction) lacking() bool { return i.needed && i.token == "" }

func (as *Attempts) introduce(a *attempt) {
	// The last call may come just before the attempt's time is up, and its machines then have their time to join.
	life := as.Turn.Timers.Launch + as.Turn.Timers.Join
	call := &introduceMachines{order: as.order(a), cluster: as.Cluster, life: life}
	as.Turn.Ask(effect.Request{Name: "cluster.Introduce", Object: "nodepool/" + call.request.Pool.Name, Gate: &a.gate, Call: call})
}

type introduceMachines struct {
	order
	cluster adapter.Cluster
	life    time.Duration
	token   cloud.Secret
}

func (i *introduceMachines) Run(ctx context.Context) (err error) {
	introducer, able := i.cluster.(adapter.Introducer)
	if !able {
		return fmt.Errorf("%w: only Nomad issues them", adapter.ErrNoIntroduction)
	}
	i.token, err = introducer.Introduce(ctx, i.request.Labels, i.life)
	return err
}

func (i *introduceMachines) Finish(err error) {
	a := i.attempt
	switch {
	case err == nil:
		a.introduction.token = i.token
	case errors.Is(err, adapter.ErrNoIntroduction) && a.stage < armed:
		// An armed attempt goes on, as an earlier leader's call may have worked. The offerings are not at fault, and stay open to other pools.
		i.attempts.Backoffs.FailCapacityType(a.capacityType(), "gets "+err.Error())
		a.fail(effect.ScaleUpFailed, err.Error())
	}
}
