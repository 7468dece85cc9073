package nomad

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/neap/neap/internal/model"
)

const (
	// listEvery bounds how long a change that sends no event, such as a purge, goes unseen.
	listEvery = 30 * time.Second
	// staleAfter is how long a view is trusted when listings hang.
	staleAfter  = 4 * listEvery
	retryEvery  = 2 * time.Second
	gatherFor   = 50 * time.Millisecond
	readTimeout = 2 * time.Minute
	// atOnce stays well under the 100 connections that Nomad allows an address by default.
	atOnce   = 16
	pageSize = 5000
)

// touched is what events have mentioned. An event only says what to read again, so a lost,
// late or repeated one cannot make the view wrong for longer than listEvery.
type touched struct {
	clients map[string]bool
	jobs    map[jobKey]bool
}

func (t touched) add(event api.Event) {
	for _, kind := range []string{"Allocation", "Deployment", "Evaluation", "Job", "Node"} {
		object, ok := event.Payload[kind].(map[string]any)
		text := func(field string) string { value, _ := object[field].(string); return value }
		switch {
		case !ok:
		case kind == "Node":
			t.clients[text("ID")] = true
		case kind == "Job":
			t.jobs[jobKey{text("Namespace"), text("ID")}] = true
		case kind == "Allocation":
			t.clients[text("NodeID")] = true
			fallthrough
		default:
			t.jobs[jobKey{text("Namespace"), text("JobID")}] = true
		}
	}
	delete(t.clients, "")
}

// Watch keeps the view up to date until the context ends. Without an event stream it polls.
func (c *Cluster) Watch(ctx context.Context) {
	for {
		err := c.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		c.log.Warn("lost track of Nomad; trying again", "error", err)
		sleep(ctx, retryEvery)
	}
}

func (c *Cluster) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	all := []string{"*"}
	topics := map[api.Topic][]string{
		api.TopicNode: all, api.TopicAllocation: all, api.TopicJob: all, api.TopicEvaluation: all, api.TopicDeployment: all,
	}
	stream, streamErr := c.api.EventStream().Stream(ctx, topics, 0, query(ctx, api.AllNamespacesNamespace))
	// Listing after subscribing leaves no gap between the two.
	if err := c.list(ctx); err != nil {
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
			err = c.reread(ctx, news)
			due = nil
			clear(news.clients)
			clear(news.jobs)
		case <-relist.C:
			err = c.list(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// sync runs one pass of reads. Every pass reads clients before jobs: an allocation that is placed
// between the two is then missed for a moment, where the other order would buy room for it twice.
func (c *Cluster) sync(ctx context.Context, pass func(context.Context) error) error {
	c.syncing.Lock()
	defer c.syncing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := pass(ctx)
	if err != nil {
		c.change(func() { c.failure = err })
	}
	return err
}

func (c *Cluster) reread(ctx context.Context, news touched) error {
	return c.sync(ctx, func(ctx context.Context) error {
		if err := c.readClients(ctx, slices.Collect(maps.Keys(news.clients))); err != nil {
			return err
		}
		return each(ctx, slices.Collect(maps.Keys(news.jobs)), c.readJob)
	})
}

// list compares everything with Nomad's listings, and reads again what differs.
func (c *Cluster) list(ctx context.Context) error {
	return c.sync(ctx, func(ctx context.Context) error {
		for _, step := range []func(context.Context) error{c.checkSight, c.listNotes, c.listClients, c.listJobs} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		c.change(func() {
			c.listed = time.Now()
			c.failure = nil
			c.forgetShapes()
		})
		return nil
	})
}

// checkSight makes sure that the token reads every namespace. Nomad leaves what a token may not
// read out of its listings without a word, and a busy client would then look empty. Only a
// wildcard rule covers a namespace that nobody has.
func (c *Cluster) checkSight(ctx context.Context) error {
	_, _, err := c.api.Jobs().Info("neap", query(ctx, "neap-any-namespace"))
	switch {
	case err == nil, missing(err):
		return nil
	case status(err) == http.StatusForbidden:
		return fmt.Errorf(`the token lacks read-job in namespace "*": %w`, err)
	default:
		return fmt.Errorf("reach Nomad: %w", err)
	}
}

func (c *Cluster) listClients(ctx context.Context) error {
	stubs, _, err := c.api.Nodes().List(query(ctx, ""))
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	digests := map[string]uint64{}
	q := query(ctx, api.AllNamespacesNamespace)
	q.Params = map[string]string{"task_states": "false"}
	q.PerPage = pageSize
	for more := true; more; more = q.NextToken != "" {
		allocs, meta, err := c.api.Allocations().List(q)
		if err != nil {
			return fmt.Errorf("list allocations: %w", err)
		}
		for _, a := range allocs {
			if !ended(a.ClientStatus) {
				digests[a.NodeID] += a.ModifyIndex
			}
		}
		q.NextToken = meta.NextToken
	}

	c.mu.Lock()
	unlisted := maps.Clone(c.clients)
	c.mu.Unlock()
	var differing []string
	for _, stub := range stubs {
		if known := unlisted[stub.ID]; known == nil || known.stub.ModifyIndex != stub.ModifyIndex || known.digest != digests[stub.ID] {
			differing = append(differing, stub.ID)
		}
		delete(unlisted, stub.ID)
	}
	return c.readClients(ctx, slices.AppendSeq(differing, maps.Keys(unlisted)))
}

func (c *Cluster) readClients(ctx context.Context, ids []string) error {
	return each(ctx, ids, func(ctx context.Context, id string) error {
		_, _, err := c.readClient(ctx, id)
		return err
	})
}

// readClient reads a client and its allocations into the view. It returns nils if there is no such client.
func (c *Cluster) readClient(ctx context.Context, id string) (*api.Node, *client, error) {
	read := c.reads.Add(1)
	node, _, err := c.api.Nodes().Info(id, query(ctx, ""))
	if missing(err) {
		c.change(func() {
			if known := c.clients[id]; known != nil && known.read < read {
				delete(c.clients, id)
				delete(c.names, id)
				delete(c.contested, id)
			}
		})
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read node %s: %w", shortID(id), err)
	}
	allocs, _, err := c.api.Nodes().Allocations(id, query(ctx, api.AllNamespacesNamespace))
	if err != nil {
		return nil, nil, fmt.Errorf("read the allocations of node %s: %w", shortID(id), err)
	}
	fresh := newClient(node)
	fresh.read = read
	c.change(func() { c.put(fresh, allocs) })
	return node, fresh, nil
}

func (c *Cluster) put(fresh *client, allocs []*api.Allocation) {
	fresh.host(allocs, c.shapes)
	known := c.clients[fresh.stub.ID]
	if known != nil && known.read > fresh.read {
		return
	}
	c.clients[fresh.stub.ID] = fresh
	c.relearn = c.relearn || known == nil || known.stub.ModifyIndex != fresh.stub.ModifyIndex
	if known == nil {
		return
	}
	// Nomad stamps a client's status anew when it is drained, and forgets allocations that ended.
	if known.base.State == fresh.base.State {
		fresh.base.Since = known.base.Since
		fresh.base.Conditions = known.base.Conditions
	}
	if known.base.PodsChanged.After(fresh.base.PodsChanged) {
		fresh.base.PodsChanged = known.base.PodsChanged
	}
	// An update in place can change where work may go, so what was decided about it no longer holds.
	for _, pod := range fresh.base.Pods {
		if !pod.Shape.Daemon && slices.ContainsFunc(known.base.Pods, func(old *model.Pod) bool {
			return old.UID == pod.UID && !reflect.DeepEqual(old.Shape, pod.Shape)
		}) {
			fresh.base.PodsChanged = time.Now().UTC()
		}
	}
}

func (c *Cluster) listJobs(ctx context.Context) error {
	stubs, _, err := c.api.Jobs().List(query(ctx, api.AllNamespacesNamespace))
	if err != nil {
		return fmt.Errorf("list jobs: %w", err)
	}
	if err := c.listRollouts(ctx, stubs); err != nil {
		return err
	}
	c.mu.Lock()
	unlisted := maps.Clone(c.jobs)
	c.mu.Unlock()
	var differing []jobKey
	for _, stub := range stubs {
		key := jobKey{stub.Namespace, stub.ID}
		queued := queuedOf(stub.JobSummary)
		if stub.Stop || !matters(stub.Type, queued) {
			continue
		}
		if known := unlisted[key]; known == nil || orElse(known.spec.JobModifyIndex, 0) != stub.JobModifyIndex || !maps.Equal(known.queued, queued) {
			differing = append(differing, key)
		}
		delete(unlisted, key)
	}
	return each(ctx, slices.AppendSeq(differing, maps.Keys(unlisted)), c.readJob)
}

func (c *Cluster) readJob(ctx context.Context, key jobKey) error {
	if key.id == "" {
		return nil
	}
	spec, _, err := c.api.Jobs().Info(key.id, query(ctx, key.namespace))
	var summary *api.JobSummary
	if err == nil {
		summary, _, err = c.api.Jobs().Summary(key.id, query(ctx, key.namespace))
	}
	if err != nil && !missing(err) {
		return fmt.Errorf("read job %s: %w", key, err)
	}
	exists := err == nil
	latest, err := c.readRollout(ctx, spec)
	if err != nil {
		return err
	}
	c.change(func() {
		c.setRollout(key, latest)
		fresh := &demand{spec: spec, queued: queuedOf(summary), since: time.Now().UTC()}
		if known := c.jobs[key]; known != nil {
			fresh.since = known.since
		}
		delete(c.jobs, key)
		if exists && runs(spec) && orElse(spec.Status, "") != "dead" && matters(typeOf(spec), fresh.queued) {
			c.jobs[key] = fresh
		}
	})
	return nil
}

func (c *Cluster) forgetShapes() {
	used := map[*model.Shape]bool{}
	for _, client := range c.clients {
		for _, pod := range client.base.Pods {
			used[pod.Shape] = true
		}
	}
	maps.DeleteFunc(c.shapes, func(key shapeKey, shape *model.Shape) bool {
		job := c.jobs[key.job]
		return !used[shape] && (job == nil || groupKeyOf(job.spec, key.group) != key.groupKey)
	})
}

func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}
