package launch_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// settle lets launches and groups go as far as they can, with no time passing and no new listing.
func settle(b *parttest.Bed) {
	for range 10 {
		b.Groups.Step()
		b.Attempts.Step()
		b.TryAll("cloud.")
		b.StoreClaims()
		b.StoreLedger()
	}
}

// stepOnly moves the attempts on as far as they can go with nothing stored and no call run.
func stepOnly(b *parttest.Bed) {
	for range 5 {
		b.Groups.Step()
		b.Attempts.Step()
	}
}

// arm takes new claims to where the cloud is about to be called for them.
func arm(b *parttest.Bed) {
	stepOnly(b)
	b.StoreClaims()
	stepOnly(b)
	b.StoreLedger()
	stepOnly(b)
}

func machines(b *parttest.Bed) int {
	instances, err := b.Cloud.Instances(b.T.Context())
	b.Expect("error", err, nil)
	return len(instances)
}

func inLedger(b *parttest.Bed, token string) bool {
	return bytes.Contains(b.Store.Document.Data, []byte(token))
}

func TestTheCloudIsCalledOnlyWhileTheTokenIsInTheStoredLedger(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Requested()
	b.Requested()
	stepOnly(b)
	token := c.Status.Attempt.Token
	b.StoreLedger()
	b.Expect("armed before its claims are stored", inLedger(b, token), false)
	b.StoreClaims()
	stepOnly(b)
	b.Expect("calls before the ledger is stored", b.Asked("cloud.Launch"), 0)

	b.StoreLedger()
	stepOnly(b)
	b.Expect("armed", inLedger(b, token), true)
	b.Expect("calls for both", b.Asked("cloud.Launch"), 1)
	b.Run("cloud.Launch")
	stepOnly(b)
	b.StoreLedger()
	b.Expect("armed until the machines are in stored claims", inLedger(b, token), true)

	settle(b)
	b.Expect("armed in the end", inLedger(b, token) || b.Attempts.Any(), false)
	b.Expect("machines", machines(b), 2)
}

// imaging is a cloud that has a newer image each time it is asked.
type imaging struct {
	*fake.Provider
	image *byte
}

func (i imaging) Prepare(context.Context, cloud.LaunchRequest) ([]byte, error) {
	*i.image++
	return []byte{*i.image}, nil
}

func TestEveryRetryByAnyLeaderSendsTheSameRequest(t *testing.T) {
	var image byte
	b := parttest.New(t, parttest.Options{Provider: func(p *fake.Provider) cloud.Provider { return imaging{p, &image} }})
	b.Requested().Alternatives = []model.Key{{InstanceType: "medium", Zone: "zone-b", CapacityType: model.OnDemand}}
	b.Cloud.FailNext(fake.OpLaunch, parttest.ErrNoAnswer)
	b.Cloud.FailNext(fake.OpLaunch, parttest.ErrNoAnswer)
	settle(b)
	b.Cluster.SetPools(t, "{labels: {team: new}}")
	b.Pass(b.Turn.Timers.Retry)
	b.List()
	settle(b)
	settle(b.Successor())

	calls := b.Cloud.Calls(fake.OpLaunch)
	first := calls[0]
	b.Expect("image", first.Request.Prepared, []byte{1})
	b.Expect("choices", len(first.Request.Choices), 2)
	b.Expect("calls", calls, []fake.Call{first, first, first})
}

func TestNothingElseIsTriedUntilARefusedAttemptIsOutOfTheLedger(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Cloud.SetSoldOut(market.Choice(parttest.Medium), true)
	c := b.Requested()
	arm(b)
	b.TryAll("cloud.Launch")
	b.Growth.Done(b.Growth.Begin())
	stepOnly(b)
	b.Expect("avoided", b.Backoffs.Offering(parttest.Medium) != nil, true)
	b.Expect("given up or planned again", c.Dropped() || b.Growth.Due(b.Turn.Now), false)

	b.StoreLedger()
	stepOnly(b)
	b.Expect("given up and planned again", c.Dropped() && b.Growth.Due(b.Turn.Now), true)
	b.Expect("calls", len(b.Cloud.Calls(fake.OpLaunch)), 1)
}

func TestASuccessorFinishesALaunchFromTheMomentItIsArmed(t *testing.T) {
	call := func(b *parttest.Bed) { b.Run("cloud.Launch") }
	storeClaims := (*parttest.Bed).StoreClaims
	storeLedger := (*parttest.Bed).StoreLedger
	steps := []func(*parttest.Bed){storeClaims, storeLedger, call, storeClaims, storeLedger}
	for done, want := range []int{0, 0, 1, 1, 1, 1} {
		t.Run(fmt.Sprint("a crash after step ", done), func(t *testing.T) {
			b := parttest.New(t, parttest.Options{})
			b.Requested()
			for _, step := range steps[:done] {
				stepOnly(b)
				step(b)
			}
			b = b.Successor()
			settle(b)
			b.Expect("machines", machines(b), want)
			b.Expect("claims", len(b.Store.Kept), want)
			b.Expect("launched", b.Claims.CountByPhase()[v1alpha1.Launched], want)
		})
	}
}

func TestADeposedLeaderNeitherLaunchesNorGrows(t *testing.T) {
	b := withGroup(t, pace.Timers{})
	b.Requested()
	requestMember(b)
	arm(b)
	b.Successor()
	b.Expect("launch", b.Try("cloud.Launch"), adapter.ErrDeposed)
	b.Expect("growth", b.Try("cloud.Grow"), adapter.ErrDeposed)
}

func TestAnUnansweredLaunchIsGivenUpOnlyOnAListThatHasCaughtUp(t *testing.T) {
	b := parttest.New(t, parttest.Options{Timers: pace.Timers{ListLag: 7 * time.Minute}})
	c := b.Requested()
	arm(b)
	b.Fail("cloud.Launch")
	b.Pass(b.Turn.Timers.Launch)
	b.ExpectAfter(7*time.Minute, "giving up", func() bool {
		settle(b)
		b.Expect("given up on an old list", c.Dropped(), false)
		b.List()
		settle(b)
		return c.Dropped()
	})
	b.Expect("calls after its time was up", len(b.Cloud.Calls(fake.OpLaunch)), 0)
}

func TestADamagedRequestIsNeverSent(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	c := b.Requested()
	arm(b)
	b.Store.Kept[c.Name].Status.Attempt.Request = "{"
	settle(b.Successor())
	b.Expect("calls", len(b.Cloud.Calls(fake.OpLaunch)), 0)
}

func TestAMachineThatIsBothListedAndReturnedFillsOneClaim(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Cloud.CapCreates(1)
	b.Requested()
	b.Requested()
	arm(b)
	call := b.Take("cloud.Launch")
	err := b.Call(call)
	b.List()
	b.Expect("launched by the list", b.Told(effect.MachineLaunched), 1)
	b.Turn.Finish(call, err)
	settle(b)
	b.Expect("claims", len(b.Store.Kept), 1)
}

func TestOnlyClaimsWithTheSameChoicesShareACall(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	elsewhere := parttest.Medium
	elsewhere.Zone = "zone-b"
	b.Requested()
	b.Requested()
	b.Requested().Spec.Zone = elsewhere.Zone
	b.Requested().Alternatives = []model.Key{elsewhere}
	settle(b)
	b.Expect("calls and machines", []int{len(b.Cloud.Calls(fake.OpLaunch)), machines(b)}, []int{3, 4})
}

func TestThreeRoundsOfRefusalsSendAPoolFromSpotToOnDemand(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Cloud.CapCreates(0)
	for _, backedOff := range []bool{false, false, true} {
		for _, zone := range []string{"zone-a", "zone-b", "zone-c"} {
			b.Claims.New("a", "", model.Key{InstanceType: "medium", Zone: zone, CapacityType: model.Spot}, v1alpha1.Requested)
		}
		arm(b)
		b.Pass(time.Second)
		settle(b)
		b.Expect("backed off", b.Backoffs.CapacityType(backoff.CapacityType{Pool: "a", Type: model.Spot}) != nil, backedOff)
	}
}
