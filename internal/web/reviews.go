package web

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"sync"
	"time"
)

// Reviewer asks the orchestrator about callers.
type Reviewer interface {
	// Review reports whether the holder of a token may see all that a snapshot holds. An error means that nobody said.
	Review(ctx context.Context, token string) (bool, error)
	// Requirement tells a caller who is refused what to bring, as in "a token that may ...".
	Requirement() string
}

const (
	// A verdict is remembered for one period, so that is also how long a revoked token goes on working.
	reviewPeriod = 10 * time.Second
	retryAfter   = "10"
	// In each period the orchestrator is asked about so many tokens at most. One address cannot use them all up.
	maxReviews        = 50
	maxReviewsPerPeer = 5
	reviewTimeout     = 5 * time.Second
)

var errTooManyReviews = errors.New("too many tokens have been tried; try again shortly")

// reviews stands between callers and the orchestrator, which they must not be able to flood.
type reviews struct {
	reviewer Reviewer
	log      *slog.Logger

	mu sync.Mutex
	// verdicts are by the token's digest, so that no token is kept.
	verdicts map[[sha256.Size]byte]*verdict
	// The counts are of the reviews begun in the period that lasts until periodEnds.
	periodEnds time.Time
	total      int
	byPeer     map[netip.Addr]int
}

// verdict is one review. Its outcome may be read once done is closed.
type verdict struct {
	expires time.Time
	done    chan struct{}
	allowed bool
	err     error
}

func newReviews(reviewer Reviewer, log *slog.Logger) *reviews {
	return &reviews{reviewer: reviewer, log: log, verdicts: map[[sha256.Size]byte]*verdict{}, byPeer: map[netip.Addr]int{}}
}

func (rs *reviews) allows(ctx context.Context, peer netip.Addr, token string) (bool, error) {
	v, isNew := rs.verdictFor(peer, token)
	if v == nil {
		return false, errTooManyReviews
	}
	if isNew {
		rs.review(ctx, v, token)
	}
	<-v.done
	return v.allowed, v.err
}

// verdictFor returns nil if the token needs a review and none may be begun. The caller must see to a new one.
func (rs *reviews) verdictFor(peer netip.Addr, token string) (v *verdict, isNew bool) {
	digest := sha256.Sum256([]byte(token))
	rs.mu.Lock()
	defer rs.mu.Unlock()
	now := time.Now()
	if known := rs.verdicts[digest]; known != nil && now.Before(known.expires) {
		return known, false
	}
	if !now.Before(rs.periodEnds) {
		rs.periodEnds = now.Add(reviewPeriod)
		rs.total = 0
		clear(rs.byPeer)
		maps.DeleteFunc(rs.verdicts, func(_ [sha256.Size]byte, old *verdict) bool { return !now.Before(old.expires) })
	}
	if rs.total >= maxReviews || rs.byPeer[peer] >= maxReviewsPerPeer {
		return nil, false
	}
	rs.total++
	rs.byPeer[peer]++
	v = &verdict{expires: now.Add(reviewPeriod), done: make(chan struct{})}
	rs.verdicts[digest] = v
	return v, true
}

func (rs *reviews) review(ctx context.Context, v *verdict, token string) {
	defer close(v.done)
	// Other callers may wait for the same verdict, so it outlasts the one that asked first.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
	defer cancel()
	v.allowed, v.err = rs.reviewer.Review(ctx, token)
	if v.err != nil {
		rs.log.Warn("could not check a caller's token", "error", v.err)
	}
}
