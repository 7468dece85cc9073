package nomad

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
)

const (
	testLease = 15 * time.Second
	leaseVar  = "neap/default/leader"
)

// race runs replicas, and fails if two ever lead at once.
type race struct {
	*mock
	// linger is how long a leader's work takes to stop.
	linger time.Duration

	leading sync.Mutex
	leader  string
	terms   int
}

// enter starts a replica, and lets it make its first try.
func (r *race) enter(identity string, duration time.Duration) (connection *link, stop func()) {
	c, connection := r.replica()
	ctx, stop := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	r.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		err := c.Lead(ctx, identity, duration, func(term context.Context) error {
			r.begin(identity)
			defer r.end()
			<-term.Done()
			time.Sleep(r.linger)
			return nil
		})
		if err != nil {
			r.t.Errorf("%s: %v", identity, err)
		}
	}()
	synctest.Wait()
	return connection, stop
}

func (r *race) begin(identity string) {
	r.leading.Lock()
	defer r.leading.Unlock()
	if r.leader != "" {
		r.t.Errorf("%s leads beside %s", identity, r.leader)
	}
	r.leader = identity
	r.terms++
}

func (r *race) end() {
	r.leading.Lock()
	defer r.leading.Unlock()
	r.leader = ""
}

// expect waits, and then checks who leads and how many terms have begun.
func (r *race) expect(after time.Duration, leader string, terms int) {
	r.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	r.leading.Lock()
	defer r.leading.Unlock()
	if r.leader != leader || r.terms != terms {
		r.t.Errorf("%q leads after %d terms, want %q after %d", r.leader, r.terms, leader, terms)
	}
}

func TestALeaderThatIsCutOffStopsBeforeAnotherStarts(t *testing.T) {
	// The duration that counts is the leader's, whatever its rival was started with.
	for _, rivals := range []time.Duration{testLease, testLease / 5} {
		synctest.Test(t, func(t *testing.T) {
			r := &race{mock: newMock(t, nil)}
			connection, _ := r.enter("one", testLease)
			r.enter("two", rivals)
			r.expect(10*testLease, "one", 1)
			connection.cut.Store(true)
			r.expect(testLease*4/5, "", 1)
			r.expect(testLease/2, "two", 2)
			connection.cut.Store(false)
			r.expect(10*testLease, "two", 2)
		})
	}
}

func TestTheLeaseIsKeptUntilWorkHasStoppedAndThenGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &race{mock: newMock(t, nil), linger: 3 * testLease}
		_, stop := r.enter("one", testLease)
		r.enter("two", testLease)
		stop()
		r.expect(r.linger-time.Second, "one", 1)
		r.expect(time.Second+testLease/5, "two", 2)
	})
}

func TestARenewalWhoseAnswerIsLostEndsNoTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &race{mock: newMock(t, nil)}
		connection, _ := r.enter("one", testLease)
		connection.loseAnswer.Store(true)
		r.expect(3*testLease, "one", 1)
	})
}

func TestALeaderWhoseLeaseWasTakenStopsAtItsNextRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &race{mock: newMock(t, nil)}
		r.enter("one", testLease)
		other, _ := r.replica()
		_, err := other.vars.put(t.Context(), leasePath, r.vars[leaseVar].ModifyIndex, []byte(`{"holder": "other", "duration": 3600000000000}`))
		must(t, err)
		r.expect(testLease/5, "", 1)
		r.expect(10*testLease, "", 1)
	})
}

func TestLeadStandsAgainOnlyIfItWasDeposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := mockCluster(t, nil)
		broken := errors.New("broken")
		results := []error{adapter.ErrDeposed, broken, nil}
		err := c.Lead(t.Context(), "one", testLease, func(context.Context) error {
			result := results[0]
			results = results[1:]
			return result
		})
		if !errors.Is(err, broken) || len(m.vars) > 0 {
			t.Errorf("got %v, and the variables %v", err, m.vars)
		}
	})
}

func TestLeadGivesUpOnATokenThatMayNotReadTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := mockCluster(t, map[string]string{"var/" + leaseVar: "forbid"})
		ctx, cancel := context.WithTimeout(t.Context(), testLease)
		defer cancel()
		if err := c.Lead(ctx, "one", testLease, nil); status(err) != http.StatusForbidden {
			t.Errorf("got %v", err)
		}
	})
}
