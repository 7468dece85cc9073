package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

const (
	// mostAttempts bounds the tokens in the ledger; mostPerLaunch and mostChoices bound one call.
	mostAttempts  = 500
	mostPerLaunch = 200
	mostChoices   = 60
	// sharedChoices is how many alternatives the claims of one call keep in common, if any has that many.
	sharedChoices = 24
	// refusedRounds is how many rounds of refusals make a pool try its other capacity types.
	refusedRounds = 3
)

// stage is how far an attempt has come.
type stage int

const (
	// preparing attempts wait for the provider to resolve their request.
	preparing stage = iota
	// storing attempts wait for their claims to be stored.
	storing
	// armed attempts are in the ledger, and call the cloud until it gives a definite answer.
	armed
	// disarmed attempts wait to be out of the ledger. Only then is something else tried in the
	// place of what they did not deliver, for until then a successor would repeat them.
	disarmed
)

// attempt is one call that buys machines: a launch, or the growth of a group.
type attempt struct {
	v1alpha1.Attempt
	gate
	group  string
	claims []*claim
	stage  stage
	// saved is the change of the ledger that the stage waits for.
	saved    int
	answered bool
	// conflicted attempts found their group's target moved. Their claims ask again from the new one.
	conflicted bool
}

func (e *Engine) newAttempt(claims []*claim) *attempt {
	a := &attempt{claims: claims, group: claims[0].Spec.Group, stage: storing}
	a.Token = "neap-" + e.newID(20)
	a.Began = metav1.NewMicroTime(e.now)
	for _, c := range claims {
		c.Status.Attempt = &a.Attempt
		if c.Status.AwaitsGroup {
			c.Status.AwaitsGroup = false
			c.Status.Since = a.Began
		}
		e.touch(c)
	}
	e.attempts = append(e.attempts, a)
	return a
}

func (e *Engine) resumeAttempt(c *claim) {
	a := e.attemptOf(c.Status.Attempt.Token)
	if a == nil {
		a = &attempt{Attempt: *c.Status.Attempt, group: c.Spec.Group, stage: armed}
		e.attempts = append(e.attempts, a)
	}
	a.claims = append(a.claims, c)
}

func (e *Engine) attemptOf(token string) *attempt {
	for _, a := range e.attempts {
		if a.Token == token {
			return a
		}
	}
	return nil
}

// unfilled returns the claims that the attempt has not delivered.
func (a *attempt) unfilled() []*claim {
	return slices.DeleteFunc(slices.Clone(a.claims), func(c *claim) bool { return !c.is(v1alpha1.Requested) })
}

func unattempted(c *claim) bool { return c.is(v1alpha1.Requested) && c.Status.Attempt == nil }

// launchBatch is new claims for one offering, and the alternatives that suit them all.
type launchBatch struct {
	claims       []*claim
	alternatives []model.Key
}

func (b launchBatch) suits(c *claim) bool {
	first := b.claims[0]
	return first.Spec.Pool == c.Spec.Pool && first.key() == c.key() && len(b.claims) < mostPerLaunch &&
		len(b.sharedWith(c)) >= min(max(len(b.alternatives), len(c.alternatives)), sharedChoices)
}

func (b launchBatch) sharedWith(c *claim) []model.Key {
	if slices.Equal(b.alternatives, c.alternatives) {
		return b.alternatives
	}
	return slices.DeleteFunc(slices.Clone(b.alternatives), func(key model.Key) bool { return !slices.Contains(c.alternatives, key) })
}

// beginLaunches gathers new claims for the same offering into one call.
func (e *Engine) beginLaunches() {
	var batches []launchBatch
	for _, c := range e.claims.awake {
		if !unattempted(c) || c.Spec.Group != "" {
			continue
		}
		i := slices.IndexFunc(batches, func(b launchBatch) bool { return b.suits(c) })
		if i < 0 {
			batches = append(batches, launchBatch{[]*claim{c}, c.alternatives})
			continue
		}
		batches[i] = launchBatch{append(batches[i].claims, c), batches[i].sharedWith(c)}
	}
	for _, batch := range batches[:min(len(batches), max(0, mostAttempts-len(e.attempts)))] {
		p := e.inventory.pools[batch.claims[0].Spec.Pool]
		if p == nil || p.objection != nil {
			for _, c := range batch.claims {
				e.lose(c, model.OfferingUnavailable)
			}
			continue
		}
		a := e.newAttempt(batch.claims)
		request, _ := json.Marshal(e.launchRequest(p, a, batch.alternatives)) // Its only raw JSON has been decoded before.
		a.Request = string(request)
		if _, prepares := e.opts.Cloud.(cloud.Preparer); prepares {
			a.stage = preparing
		}
	}
}

func (e *Engine) launchRequest(p *pool, a *attempt, alternatives []model.Key) cloud.LaunchRequest {
	first := a.claims[0]
	request := cloud.LaunchRequest{
		Token: a.Token, Pool: p.cloud, Count: len(a.claims),
		Choices: []cloud.Choice{market.Choice(first.key())},
		Labels:  map[string]string{},
		Taints:  market.CloudTaints(slices.Concat(p.Spec.Taints, p.Spec.StartupTaints)),
	}
	for _, key := range alternatives[:min(len(alternatives), mostChoices-1)] {
		request.Choices = append(request.Choices, market.Choice(key))
	}
	maps.Copy(request.Labels, p.Spec.Labels)
	request.Labels[model.LabelPool] = p.Name
	if dialect, ok := e.opts.Cluster.(Dialect); ok {
		maps.Copy(request.Labels, dialect.LaunchLabels(p.NodePool))
	}
	if e.steers() {
		for _, t := range e.opts.Cluster.(adapter.Steerer).JoinTaints() {
			request.Taints = append(request.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
		}
	}
	return request
}

func (a *attempt) request() (request cloud.LaunchRequest, err error) {
	if err := json.Unmarshal([]byte(a.Request), &request); err != nil {
		return request, fmt.Errorf("the stored launch request is damaged: %w", err)
	}
	request.Prepared = a.Prepared
	return request, nil
}

func (e *Engine) stepAttempts() {
	e.attempts = slices.DeleteFunc(e.attempts, e.stepAttempt)
}

// stepAttempt reports whether the attempt is over.
func (e *Engine) stepAttempt(a *attempt) bool {
	stored := !slices.ContainsFunc(a.claims, func(c *claim) bool { return !c.stored() && !c.dropped })
	inLedger := e.ledger.saved >= a.saved
	switch {
	case a.busy:
	case a.stage == disarmed && inLedger, a.stage < armed && a.answered:
		for _, c := range a.unfilled() {
			c.Status.Attempt = nil
			if a.conflicted {
				e.touch(c)
			} else {
				e.lose(c, model.OfferingUnavailable)
			}
		}
		e.inventory.relist = e.inventory.relist || a.group != ""
		return true
	case a.stage == armed && (a.answered || len(a.unfilled()) == 0):
		if stored {
			a.saved = e.ledger.change()
			a.stage = disarmed
		}
	case a.stage != disarmed && e.past(a.Began.Time, e.timers.Launch):
		// The last call may have worked unheard. If so, a list that has had time to catch up shows it.
		if a.stage < armed || e.inventory.listing.began.Sub(a.Began.Time) >= e.timers.Launch+e.timers.Orphan {
			e.failAttempt(a, ScaleUpTimedOut, fmt.Sprintf("no definite answer within %s", e.timers.Launch))
		}
	case a.stage == storing && stored:
		a.saved = e.ledger.change()
		a.stage = armed
	case !a.open(e.now):
	case a.stage == preparing:
		e.prepare(a)
	case a.stage == armed && inLedger && a.group != "":
		e.growGroup(a)
	case a.stage == armed && inLedger:
		e.launch(a)
	}
	return false
}

func (e *Engine) prepare(a *attempt) {
	preparer := e.opts.Cloud.(cloud.Preparer)
	request, err := a.request()
	var prepared []byte
	e.do(&a.gate, "cloud.Prepare", "nodepool/"+request.Pool.Name, func(ctx context.Context) error {
		if err == nil {
			prepared, err = preparer.Prepare(ctx, request)
		}
		return err
	}, func(err error) {
		if refusal, definite := cloud.Definite(err); definite {
			e.refused(a, request, refusal)
		} else if err == nil {
			a.Prepared = prepared
			a.stage = storing
			for _, c := range a.claims {
				e.touch(c)
			}
		}
	})
}

func (e *Engine) launch(a *attempt) {
	launcher, ok := e.opts.Cloud.(cloud.Launcher)
	request, err := a.request()
	if !ok {
		err = errors.New("this provider launches no single machines")
	}
	var instances []cloud.Instance
	e.do(&a.gate, "cloud.Launch", "nodepool/"+request.Pool.Name, e.fenced(func(ctx context.Context) error {
		if err == nil {
			instances, err = launcher.Launch(ctx, request)
		}
		return err
	}), func(err error) {
		for _, instance := range instances {
			e.fill(a, instance)
		}
		if len(instances) > 0 {
			delete(e.backoffs.streaks, termsOf(a.claims[0]))
		}
		if refusal, definite := cloud.Definite(err); definite {
			e.refused(a, request, refusal)
		} else if err == nil {
			a.answered = true
		}
	})
}

// fill gives an instance of the attempt to one of its claims, and reports whether one has it.
func (e *Engine) fill(a *attempt, instance cloud.Instance) bool {
	if _, buried := e.strays.buried[instance.ID]; buried || e.claims.byInstance[instance.ID] != nil {
		return true
	}
	i := slices.IndexFunc(a.claims, func(c *claim) bool { return c.is(v1alpha1.Requested) })
	if i >= 0 {
		e.bind(a.claims[i], instance)
	}
	return i >= 0
}

func termsOf(c *claim) terms { return terms{c.Spec.Pool, model.CapacityType(c.Spec.CapacityType)} }

// refused ends an attempt that the cloud has turned down, and steers the next plan elsewhere.
func (e *Engine) refused(a *attempt, request cloud.LaunchRequest, refusal *cloud.Error) {
	choices := request.Choices
	if len(refusal.Choices) > 0 && len(choices) > 0 {
		// The first choice is avoided whatever the cloud names, or the next plan could be this one again.
		choices = slices.Concat(choices[:1], refusal.Choices)
	}
	for _, choice := range choices {
		e.avoid(market.Key(choice), refusal.Error())
	}
	e.failAttempt(a, ScaleUpFailed, refusal.Error())

	// A catalog has thousands of offerings. Trying them all in turn would keep work waiting when
	// the whole capacity type is short, and hammer the cloud when the request itself is wrong.
	t := termsOf(a.claims[0])
	s := e.backoffs.streaks[t]
	if !a.Began.Time.Before(s.last) {
		if e.past(s.last, e.timers.Avoid) {
			s.rounds = 0
		}
		s = streak{rounds: s.rounds + 1, last: e.now}
		e.backoffs.streaks[t] = s
	}
	if s.rounds >= refusedRounds && (refusal.Kind == cloud.Invalid || t.capacityType == model.Spot && e.sellsOnDemand(t.pool)) {
		e.backoffs.terms.impose(t, e.now, e.timers.Avoid, 0, model.Blocker{
			Reason: model.BackedOff, Object: "nodepool/" + t.pool,
			Detail: fmt.Sprintf("has had %d rounds of %s launches refused, the last with %v", s.rounds, t.capacityType, refusal),
		})
	}
}

func (e *Engine) sellsOnDemand(pool string) bool {
	return slices.ContainsFunc(e.inventory.market.Supply(e.now).Offerings, func(o *model.Offering) bool {
		return o.Pool == pool && o.CapacityType == model.OnDemand
	})
}

func (e *Engine) failAttempt(a *attempt, kind EventKind, detail string) {
	a.answered = true
	for _, c := range a.unfilled() {
		e.tell(c, kind, model.OfferingUnavailable, "could not get %s: %s", c.machine(), detail)
	}
}
