package nomad

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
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
)

// touched is what events have mentioned. An event only says what to read again, so a lost,
// late or repeated one cannot make the view wrong for longer than listEvery.
type touched struct {
	clients map[string]bool
	jobs    map[jobKey]bool
}

func (t touched) add(event api.Event) {
	for kind, payload := range event.Payload {
		object, ok := payload.(map[string]any)
		if !ok {
			continue
		}
		text := func(field string) string {
			value, _ := object[field].(string)
			return value
		}
		switch kind {
		case "Node":
			t.clients[text("ID")] = true
		case "Job":
			t.jobs[jobKey{text("Namespace"), text("ID")}] = true
		case "Allocation":
			t.clients[text("NodeID")] = true
			t.jobs[jobKey{text("Namespace"), text("JobID")}] = true
		case "Deployment", "Evaluation":
			t.jobs[jobKey{text("Namespace"), text("JobID")}] = true
		}
	}
	delete(t.clients, "")
}

// watcher keeps the mirror up to date, from Nomad's events and from listings.
type watcher struct {
	api     *api.Client
	mirror  *mirror
	clients *clientReader
	jobs    *jobReader
	notes   *notes
	log     *slog.Logger
	// syncing lets one pass run at a time, as reads of jobs are not numbered. It is held during requests.
	syncing sync.Mutex
}

// run keeps the mirror up to date until the context ends. Without an event stream it polls.
func (w *watcher) run(ctx context.Context) {
	for {
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		w.log.Warn("lost track of Nomad; trying again", "error", err)
		sleep(ctx, retryEvery)
	}
}

func (w *watcher) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	all := []string{"*"}
	topics := map[api.Topic][]string{
		api.TopicNode: all, api.TopicAllocation: all, api.TopicJob: all, api.TopicEvaluation: all, api.TopicDeployment: all,
	}
	stream, streamErr := w.api.EventStream().Stream(ctx, topics, 0, query(ctx, api.AllNamespacesNamespace))
	// Listing after subscribing leaves no gap between the two.
	if err := w.list(ctx); err != nil {
		return err
	}
	if streamErr != nil {
		return fmt.Errorf("event stream: %w", streamErr)
	}
	relist := time.NewTicker(listEvery)
	defer relist.Stop()
	news := touched{map[string]bool{}, map[jobKey]bool{}}
	var due <-chan time.Time
	for {
		var err error
		select {
		case events := <-stream:
			if events == nil {
				return ctx.Err()
			}
			if events.Err != nil {
				return fmt.Errorf("event stream: %w", events.Err)
			}
			for _, event := range events.Events {
				news.add(event)
			}
			if due == nil {
				due = time.After(gatherFor)
			}
		case <-due:
			err = w.reread(ctx, news)
			due = nil
			clear(news.clients)
			clear(news.jobs)
		case <-relist.C:
			err = w.list(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// sync runs one pass of reads. Every pass reads clients before jobs: an allocation that is placed
// between the two is then missed for a moment, where the other order would buy room for it twice.
func (w *watcher) sync(ctx context.Context, pass func(context.Context) error) error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := pass(ctx)
	if err != nil {
		w.mirror.fail(err)
	}
	return err
}

func (w *watcher) reread(ctx context.Context, news touched) error {
	return w.sync(ctx, func(ctx context.Context) error {
		if err := w.clients.readAll(ctx, slices.Collect(maps.Keys(news.clients))); err != nil {
			return err
		}
		return each(ctx, slices.Collect(maps.Keys(news.jobs)), w.readJob)
	})
}

// list compares everything with Nomad's listings, and reads again what differs.
func (w *watcher) list(ctx context.Context) error {
	return w.sync(ctx, func(ctx context.Context) error {
		for _, step := range []func(context.Context) error{w.checkSight, w.notes.list, w.clients.list, w.listJobs} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		w.mirror.endListing()
		return nil
	})
}

// checkSight makes sure that the token reads every namespace. Nomad leaves what a token may not
// read out of its listings without a word, and a busy client would then look empty.
func (w *watcher) checkSight(ctx context.Context) error {
	switch err := tryJobs(w.api, query(ctx, anyNamespace)); {
	case err == nil:
		return nil
	case status(err) == http.StatusForbidden:
		return fmt.Errorf(`the token lacks read-job in namespace "*": %w`, err)
	default:
		return fmt.Errorf("reach Nomad: %w", err)
	}
}

// listJobs reads again the jobs that differ from Nomad's listing.
func (w *watcher) listJobs(ctx context.Context) error {
	stubs, _, err := w.api.Jobs().List(query(ctx, api.AllNamespacesNamespace))
	if err != nil {
		return fmt.Errorf("list jobs: %w", err)
	}
	listed, err := w.jobs.listRollouts(ctx, stubs)
	if err != nil {
		return err
	}
	w.mirror.replaceRollouts(listed)
	return each(ctx, w.mirror.differingJobs(stubs), w.readJob)
}

func (w *watcher) readJob(ctx context.Context, key jobKey) error {
	if key.id == "" {
		return nil
	}
	spec, _, err := w.api.Jobs().Info(key.id, query(ctx, key.namespace))
	var summary *api.JobSummary
	if err == nil {
		summary, _, err = w.api.Jobs().Summary(key.id, query(ctx, key.namespace))
	}
	if err != nil && !missing(err) {
		return fmt.Errorf("read job %s: %w", key, err)
	}
	latest, err := w.jobs.rolloutOf(ctx, spec)
	if err != nil {
		return err
	}
	if summary == nil {
		// The job does not exist, or was purged between the two reads.
		spec = nil
	}
	w.mirror.putJob(key, spec, queuedOf(summary), latest)
	return nil
}
