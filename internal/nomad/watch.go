package nomad

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"
)

const (
	// listEvery bounds how long a change that sends no event, such as a purge, goes unseen.
	listEvery = 30 * time.Second
	// staleAfter is how long a view is trusted when listings hang.
	staleAfter  = 4 * listEvery
	retryEvery  = 2 * time.Second
	gatherFor   = 50 * time.Millisecond
	readTimeout = 2 * time.Minute
	// restFactor is how many times as long as an audit took, the servers are left alone before the next.
	restFactor = 5
)

// errIncomplete ends a subscription that works, but may not bring all events.
var errIncomplete = errors.New("the event stream may be incomplete")

// watcher keeps the mirror up to date, from Nomad's events and from listings.
type watcher struct {
	api    *api.Client
	mirror *mirror
	log    *slog.Logger
	// syncing lets one pass run at a time, as reads of jobs are not numbered. It guards the lister, and is held during requests.
	syncing sync.Mutex
	lister  *lister
	// namespaces is an index up to which every server is taken to know them. It is 0 before the first subscription.
	namespaces atomic.Uint64
}

// run keeps the mirror up to date until the context ends. Without an event stream it polls.
func (w *watcher) run(ctx context.Context) {
	var warned time.Time
	for {
		listedIn, err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errIncomplete) {
			continue
		}
		if time.Since(warned) >= listEvery {
			warned = time.Now()
			w.log.Warn("lost track of Nomad; trying again", "error", err)
		}
		sleep(ctx, min(max(retryEvery, restFactor*listedIn), listEvery))
	}
}

// follow lasts for one subscription. It returns how long its first listing took, and why it ended.
func (w *watcher) follow(parent context.Context) (listedIn time.Duration, err error) {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	in := newInbox()
	streamErr := w.subscribe(ctx, in, end)
	// Listing after subscribing leaves no gap between the two. The end of the subscription does not cut it short.
	began := time.Now()
	err = w.sync(parent, func(ctx context.Context) error {
		w.lister.audited = time.Time{}
		return w.lister.pass(ctx)
	})
	listedIn = time.Since(began)
	if err := errors.Join(err, streamErr); err != nil {
		return listedIn, err
	}
	relist := time.NewTicker(listEvery)
	defer relist.Stop()
	var heardOfAll <-chan time.Time
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-in.arrived:
			sleep(ctx, gatherFor)
			err = w.sync(parent, func(ctx context.Context) error { return w.apply(ctx, in.take()) })
		case <-relist.C:
			err = w.list(parent)
			heardOfAll = time.After(catchUpWithin)
		case <-heardOfAll:
			err = w.checkHearing(in)
		}
	}
	return listedIn, err
}

// subscribe has events put in the inbox until the context ends, or until it calls end.
func (w *watcher) subscribe(ctx context.Context, in *inbox, end context.CancelCauseFunc) error {
	if w.namespaces.Load() == 0 {
		_, meta, err := w.api.Namespaces().List(fromAnyServer(ctx, ""))
		if err != nil {
			return fmt.Errorf("list namespaces: %w", err)
		}
		w.namespaces.Store(meta.LastIndex)
	}
	stream, err := w.api.Raw().Response(streamPath, query(ctx, api.AllNamespacesNamespace))
	if err != nil {
		return fmt.Errorf("event stream: %w", err)
	}
	go func() {
		defer stream.Close()
		end(in.fill(stream))
	}()
	go func() { end(w.awaitNamespace(ctx)) }()
	return nil
}

// awaitNamespace returns once the namespaces have changed, and every server has had time to learn of it. Recent
// releases of Nomad send events only about those that the stream's server knew when the subscription began.
func (w *watcher) awaitNamespace(ctx context.Context) error {
	index := w.namespaces.Load()
	for {
		q := fromAnyServer(ctx, "")
		q.WaitIndex = index
		// Proxies end requests that are quiet for longer.
		q.WaitTime = listEvery
		_, meta, err := w.api.Namespaces().List(q)
		if err != nil {
			return fmt.Errorf("list namespaces: %w", err)
		}
		if meta.LastIndex > index && sleep(ctx, catchUpWithin) {
			w.namespaces.Store(meta.LastIndex)
			return errIncomplete
		}
		sleep(ctx, gatherFor)
	}
}

// checkHearing finds out a server that has been cut off from the leader, whose stream just falls silent.
// The collection of old allocations sends no event either, so in a quiet cluster it costs a listing.
func (w *watcher) checkHearing(in *inbox) error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	if changed := w.lister.allocsChanged; changed > in.heard() && changed != w.lister.applied.allocs {
		return errIncomplete
	}
	return nil
}

// sync runs one pass of reads. What a failed one has lost, only an audit can make up for.
func (w *watcher) sync(ctx context.Context, pass func(context.Context) error) error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := pass(ctx)
	if err != nil {
		w.lister.audited = time.Time{}
		w.mirror.fail(err)
	}
	return err
}

// list brings the mirror up to date with what sends no events.
func (w *watcher) list(ctx context.Context) error { return w.sync(ctx, w.lister.pass) }

// apply takes clients before jobs, as a listing does. It reads only what the events leave open.
func (w *watcher) apply(ctx context.Context, n news) error {
	if err := w.lister.clients.apply(ctx, n); err != nil {
		return err
	}
	if err := each(ctx, w.mirror.jobsToRead(n), w.lister.readJob); err != nil {
		return err
	}
	if w.mirror.volumesOutdated() {
		return w.lister.volumes.list(ctx)
	}
	return nil
}
