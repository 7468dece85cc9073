package launch

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// mostAttempts bounds the tokens in the ledger.
const mostAttempts = 500

// Attempts are the calls under way that buy machines.
type Attempts struct {
	Parts
	groups *Groups

	all []*attempt
	// refusals has the capacity types for which no launch has worked since one was refused.
	refusals map[backoff.CapacityType]streak
}

// attempt is one call that buys machines: a launch, or the growth of a group.
//
// The cloud is called only while the token is in the stored ledger, and always with the request
// that is in the stored claims. So a successor repeats exactly the calls that may have been made.
type attempt struct {
	// Attempt is shared with the claims that this leader gave to it.
	v1alpha1.Attempt
	gate pace.Gate
	// group is "" for a launch.
	group  string
	claims []*store.Claim
	stage  stage
	// introduction is the zero value unless the machines need a token to join.
	introduction introduction
	// change is the one of the ledger that arms or disarms it.
	change store.Change
	// answered says that the cloud will deliver no more than it has.
	answered bool
	// conflicted says that the group's target had been moved. The claims ask again from the new one.
	conflicted bool
}

// stage is how far an attempt has come. It only goes forward.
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

// unfilled returns the claims that the attempt has not delivered.
func (a *attempt) unfilled() []*store.Claim {
	return slices.DeleteFunc(slices.Clone(a.claims), func(c *store.Claim) bool { return !c.Is(v1alpha1.Requested) })
}

func (a *attempt) claimsStored() bool {
	return !slices.ContainsFunc(a.claims, func(c *store.Claim) bool { return !c.Stored() && !c.Dropped() })
}

// fail ends the calling, and tells the claims that have no machine.
func (a *attempt) fail(kind effect.EventKind, detail string) {
	a.answered = true
	for _, c := range a.unfilled() {
		c.Tell(kind, model.OfferingUnavailable, "could not get %s: %s", c.Describe(), detail)
	}
}

// Resume takes up the attempts of inherited claims. All of those are armed.
func (as *Attempts) Resume() {
	for _, c := range as.Claims.All() {
		if c.Dropped() || c.Status.Attempt == nil {
			continue
		}
		a := as.withToken(c.Status.Attempt.Token)
		if a == nil {
			a = &attempt{Attempt: *c.Status.Attempt, group: c.Spec.Group, stage: armed}
			a.introduction = resumedIntroduction(a)
			as.all = append(as.all, a)
		}
		a.claims = append(a.claims, c)
	}
}

// Any reports whether any attempt is under way.
func (as *Attempts) Any() bool { return len(as.all) > 0 }

// Armed returns the tokens that belong in the ledger.
func (as *Attempts) Armed() []string {
	var tokens []string
	for _, a := range as.all {
		if a.stage == armed {
			tokens = append(tokens, a.Token)
		}
	}
	return tokens
}

// room is how many more attempts may begin.
func (as *Attempts) room() int { return max(0, mostAttempts-len(as.all)) }

func (as *Attempts) withToken(token string) *attempt {
	if i := slices.IndexFunc(as.all, func(a *attempt) bool { return a.Token == token }); i >= 0 {
		return as.all[i]
	}
	return nil
}

func (as *Attempts) growing(group string) bool {
	return slices.ContainsFunc(as.all, func(a *attempt) bool { return a.group == group })
}

// begin gives some Requested claims of one pool and group a new token.
func (as *Attempts) begin(claims []*store.Claim) *attempt {
	a := &attempt{claims: claims, group: claims[0].Spec.Group, stage: storing}
	a.Token = "neap-" + as.Ledger.NewID(20)
	a.Began = metav1.NewMicroTime(as.Turn.Now)
	for _, c := range claims {
		c.Status.Attempt = &a.Attempt
		if c.Status.AwaitsGroup {
			c.Status.AwaitsGroup = false
			c.Status.Since = a.Began
		}
		c.Touch()
	}
	as.all = append(as.all, a)
	return a
}

// Step begins a launch for the claims that need one, and moves every attempt one stage on.
func (as *Attempts) Step() {
	as.beginLaunches()
	going := as.all[:0]
	for _, a := range as.all {
		if as.over(a) {
			as.end(a)
			continue
		}
		as.step(a)
		going = append(going, a)
	}
	clear(as.all[len(going):])
	as.all = going
}

// over reports whether nobody will call the cloud with the attempt's token again.
func (as *Attempts) over(a *attempt) bool {
	neverArmed := a.stage < armed && a.answered
	return !a.gate.Busy() && (neverArmed || a.stage == disarmed && as.Ledger.Stored(a.change))
}

func (as *Attempts) end(a *attempt) {
	for _, c := range a.unfilled() {
		c.Status.Attempt = nil
		if a.conflicted {
			c.Touch()
		} else {
			as.Removals.Lose(c, model.OfferingUnavailable)
		}
	}
	if a.group != "" {
		as.Inventory.Relist()
	}
}

func (as *Attempts) step(a *attempt) {
	timers := &as.Turn.Timers
	switch {
	case a.gate.Busy(), a.stage == disarmed:
	case a.stage == armed && (a.answered || len(a.unfilled()) == 0):
		if a.claimsStored() {
			a.stage = disarmed
			a.change = as.Ledger.Change()
		}
	case as.Turn.Past(a.Began.Time, timers.Launch):
		// The last call may have worked unheard. If so, a list that has had time to catch up shows it.
		caughtUp := as.Inventory.Listing().Began.Sub(a.Began.Time) >= timers.Launch+timers.ListLag
		listed := as.Inventory.Listing().Group(a.group)
		switch {
		case a.stage == armed && caughtUp && listed != nil && listed.Target == int(a.To):
			as.groups.grown(a)
		case a.stage < armed || caughtUp:
			a.fail(effect.ScaleUpTimedOut, fmt.Sprintf("no definite answer within %s", timers.Launch))
		}
	case a.introduction.lacking():
		if as.Turn.Open(&a.gate) {
			as.introduce(a)
		}
	case a.stage == storing:
		if a.claimsStored() {
			a.stage = armed
			a.change = as.Ledger.Change()
		}
	case !as.Turn.Open(&a.gate):
	case a.stage == preparing:
		as.prepare(a)
	case !as.Ledger.Stored(a.change):
	case a.group != "":
		as.groups.grow(a)
	default:
		as.launch(a)
	}
}

// fill gives a machine of the attempt to one of its claims, and reports whether the machine is accounted for.
func (as *Attempts) fill(a *attempt, instance cloud.Instance) bool {
	if as.Fleet.Terminated.Has(instance.ID) || as.Claims.OfInstance(instance.ID) != nil {
		return true
	}
	i := slices.IndexFunc(a.claims, func(c *store.Claim) bool { return c.Is(v1alpha1.Requested) })
	if i >= 0 {
		as.Fleet.Bind(a.claims[i], instance)
	}
	return i >= 0
}
