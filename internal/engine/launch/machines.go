package launch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// refusedRounds is how many rounds of refusals make a pool try its other capacity types.
const refusedRounds = 3

// streak counts rounds of launches that were all refused. Attempts that began before last belong to the same round.
type streak struct {
	rounds int
	last   time.Time
}

// order is what the two calls about single machines share.
type order struct {
	attempts *Attempts
	attempt  *attempt
	provider cloud.Provider
	request  cloud.LaunchRequest
	// damage is why the stored request cannot be read. It is then never sent.
	damage error
}

func (as *Attempts) order(a *attempt) order {
	request, damage := store.LaunchRequest(&a.Attempt)
	return order{attempts: as, attempt: a, provider: as.Cloud, request: request, damage: damage}
}

func (as *Attempts) prepare(a *attempt) {
	call := &prepareLaunch{order: as.order(a)}
	as.Turn.Ask(effect.Request{Name: "cloud.Prepare", Object: "nodepool/" + call.request.Pool.Name, Gate: &a.gate, Call: call})
}

// prepareLaunch has the provider resolve what may change between two tries, such as the latest image.
type prepareLaunch struct {
	order
	prepared []byte
}

func (p *prepareLaunch) Run(ctx context.Context) (err error) {
	if p.damage != nil {
		return p.damage
	}
	p.prepared, err = p.provider.(cloud.Preparer).Prepare(ctx, p.request)
	return err
}

func (p *prepareLaunch) Finish(err error) {
	a := p.attempt
	if refusal, definite := cloud.Definite(err); definite {
		p.attempts.refused(a, p.request, refusal)
	} else if err == nil {
		a.Prepared = p.prepared
		a.stage = storing
		for _, c := range a.claims {
			c.Touch()
		}
	}
}

func (as *Attempts) launch(a *attempt) {
	call := &launchMachines{order: as.order(a)}
	call.request.IntroductionToken = a.introduction.token
	as.Turn.Ask(effect.Request{Name: "cloud.Launch", Object: "nodepool/" + call.request.Pool.Name, Gate: &a.gate, Fenced: true, Call: call})
}

type launchMachines struct {
	order
	// instances are valid beside an error too.
	instances []cloud.Instance
}

func (l *launchMachines) Run(ctx context.Context) (err error) {
	launcher, able := l.provider.(cloud.Launcher)
	if !able {
		return errors.New("this provider launches no single machines")
	}
	if l.damage != nil {
		return l.damage
	}
	l.instances, err = launcher.Launch(ctx, l.request)
	return err
}

func (l *launchMachines) Finish(err error) {
	as := l.attempts
	a := l.attempt
	for _, instance := range l.instances {
		as.fill(a, instance)
	}
	if len(l.instances) > 0 {
		delete(as.refusals, a.capacityType())
	}
	if refusal, definite := cloud.Definite(err); definite {
		as.refused(a, l.request, refusal)
	} else if err == nil {
		a.answered = true
	}
}

func (a *attempt) capacityType() backoff.CapacityType {
	first := a.claims[0]
	return backoff.CapacityType{Pool: first.Spec.Pool, Type: model.CapacityType(first.Spec.CapacityType)}
}

// refused ends an attempt that the cloud has turned down, and sends the next plan elsewhere.
func (as *Attempts) refused(a *attempt, request cloud.LaunchRequest, refusal *cloud.Error) {
	choices := request.Choices
	if len(refusal.Choices) > 0 && len(choices) > 0 {
		// The first choice is avoided whatever the cloud names, or the next plan could be this one again.
		choices = slices.Concat(choices[:1], refusal.Choices)
	}
	for _, choice := range choices {
		as.Backoffs.Avoid(market.Key(choice), refusal.Error())
	}
	if refusal.Kind == cloud.Quota {
		as.exceedQuota(a, choices, refusal)
	}
	a.fail(effect.ScaleUpFailed, refusal.Error())

	// A catalog has thousands of offerings. Trying them all in turn would keep work waiting when
	// the whole capacity type is short, and hammer the cloud when the request itself is wrong.
	t := a.capacityType()
	rounds := as.countRefusal(a)
	if rounds >= refusedRounds && (refusal.Kind == cloud.Invalid || t.Type == model.Spot && as.sellsOnDemand(t.Pool)) {
		as.Backoffs.FailCapacityType(t, fmt.Sprintf("has had %d rounds of %s launches refused, the last with %v", rounds, t.Type, refusal))
	}
}

// exceedQuota backs off what a quota covers. The first of the choices is the planned one.
func (as *Attempts) exceedQuota(a *attempt, choices []cloud.Choice, refusal *cloud.Error) {
	var refused []*model.Offering
	for _, choice := range choices {
		if o := as.Inventory.Market().Offering(a.capacityType().Pool, market.Key(choice)); o != nil {
			refused = append(refused, o)
		}
	}
	if len(refused) > 0 {
		as.Backoffs.ExceedQuota(refused[0], refused[1:], a.Began.Time, refusal.Error())
		as.Backoffs.ExceedSharedQuota(refused[0], refusal)
	}
}

// countRefusal returns how many rounds in a row have now been refused for the attempt's capacity type.
func (as *Attempts) countRefusal(a *attempt) int {
	s := as.refusals[a.capacityType()]
	if a.Began.Time.Before(s.last) {
		return s.rounds
	}
	if as.Turn.Past(s.last, as.Turn.Timers.Avoid) {
		s.rounds = 0
	}
	as.refusals[a.capacityType()] = streak{rounds: s.rounds + 1, last: as.Turn.Now}
	return s.rounds + 1
}

func (as *Attempts) sellsOnDemand(pool string) bool {
	return slices.ContainsFunc(as.Inventory.Market().Supply(as.Turn.Now).Offerings, func(o *model.Offering) bool {
		return o.Pool == pool && o.CapacityType == model.OnDemand
	})
}
