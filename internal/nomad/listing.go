package nomad

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// auditEvery is how often allocations are listed while events tell of them. They are most of a cluster's state.
const auditEvery = 10 * time.Minute

// lister compares the mirror with Nomad's listings, and reads again what differs. One pass runs at a time.
type lister struct {
	api     *api.Client
	mirror  *mirror
	clients *clientReader
	jobs    *jobReader
	volumes *volumeReader
	notes   *notes

	// applied has the tables' indexes as of their latest listings that the mirror has taken in. It is nil before the first.
	applied *tableIndexes
	// audited is when allocations were last compared. It is zero if events about them may have been lost since.
	audited time.Time
	// allocsChanged is when the leader had last changed an allocation, as of the latest pass.
	allocsChanged uint64
}

type tableIndexes struct{ nodes, allocs, jobs, deployments uint64 }

func (l *lister) nodeTable() table[*api.NodeListStub] {
	return table[*api.NodeListStub]{name: "nodes", list: l.api.Nodes().List}
}

func (l *lister) allocTable() table[*api.AllocationListStub] {
	return table[*api.AllocationListStub]{
		name: "allocations", list: l.api.Allocations().List, params: map[string]string{"task_states": "false"},
		filter: `ClientStatus != "complete" and ClientStatus != "failed" and ClientStatus != "lost"`,
	}
}

func (l *lister) jobTable() table[*api.JobListStub] {
	return table[*api.JobListStub]{name: "jobs", list: l.api.Jobs().List, filter: `Status != "dead"`}
}

func (l *lister) deploymentTable() table[*api.Deployment] {
	return table[*api.Deployment]{
		name: "deployments", list: l.api.Deployments().List,
		filter: `Status != "successful" and Status != "failed" and Status != "cancelled"`,
	}
}

// pass reads clients before jobs: an allocation that is placed between the two is then missed for a
// moment, where the other order would buy room for it twice.
func (l *lister) pass(ctx context.Context) error {
	var next tableIndexes
	if l.applied != nil {
		next = *l.applied
	}
	for _, step := range []func(context.Context) error{
		l.checkSight,
		l.notes.list,
		l.listScheduler,
		func(ctx context.Context) error { return l.listClients(ctx, &next) },
		func(ctx context.Context) error { return l.listJobs(ctx, &next) },
		l.volumes.list,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	l.applied = &next
	l.mirror.endListing()
	return nil
}

// checkSight makes sure that the token reads every namespace. Nomad leaves what a token may not
// read out of its listings without a word, and a busy client would then look empty.
func (l *lister) checkSight(ctx context.Context) error {
	switch err := tryJobs(l.api, query(ctx, anyNamespace)); {
	case err == nil:
		return nil
	case status(err) == http.StatusForbidden:
		return fmt.Errorf(`the token lacks read-job in namespace "*": %w`, err)
	default:
		return fmt.Errorf("reach Nomad: %w", err)
	}
}

func (l *lister) listScheduler(ctx context.Context) error {
	found, err := readScheduler(ctx, l.api)
	if err == nil {
		l.mirror.putScheduler(found)
	}
	return err
}

// listedClient is what listings show of a client.
type listedClient struct {
	// modified is its ModifyIndex.
	modified uint64
	// digest is as a client's, and allocsModified is the highest ModifyIndex in it.
	digest, allocsModified uint64
}

// listClients moves on the indexes of the tables that it has listed.
func (l *lister) listClients(ctx context.Context, at *tableIndexes) error {
	nodesChanged, err := l.nodeTable().index(ctx)
	if err != nil {
		return err
	}
	l.allocsChanged, err = l.allocTable().index(ctx)
	if err != nil {
		return err
	}
	due := time.Since(l.audited) >= auditEvery
	audit := l.applied == nil || due && l.allocsChanged != at.allocs
	if audit || nodesChanged != at.nodes {
		if err := l.compareClients(ctx, nodesChanged, audit); err != nil {
			return err
		}
	}
	at.nodes = nodesChanged
	if due {
		at.allocs = l.allocsChanged
		l.audited = time.Now()
	}
	return nil
}

// compareClients compares their allocations too if it is an audit.
func (l *lister) compareClients(ctx context.Context, nodesChanged uint64, audit bool) error {
	listed := map[string]*listedClient{}
	err := l.nodeTable().scan(ctx, nodesChanged, func(stub *api.NodeListStub) { listed[stub.ID] = &listedClient{modified: stub.ModifyIndex} })
	if err == nil && audit {
		err = l.allocTable().scan(ctx, l.allocsChanged, func(a *api.AllocationListStub) {
			if client := listed[a.NodeID]; client != nil && !ended(a.ClientStatus) {
				client.digest += a.ModifyIndex
				client.allocsModified = max(client.allocsModified, a.ModifyIndex)
			}
		})
	}
	if err != nil {
		return err
	}
	unknown, differing := l.mirror.differingClients(listed, audit)
	if !audit {
		return l.clients.readAll(ctx, append(unknown, differing...))
	}
	// Only the leader is sure not to undo what is known of a client. At the start nothing is, and there is most to read.
	err = each(ctx, unknown, func(ctx context.Context, id string) error { return l.clients.readListed(ctx, id, listed[id]) })
	if err != nil {
		return err
	}
	return l.clients.readAll(ctx, differing)
}

// listJobs moves on the indexes of the tables that it has listed.
func (l *lister) listJobs(ctx context.Context, at *tableIndexes) error {
	jobsChanged, err := l.jobTable().index(ctx)
	if err != nil {
		return err
	}
	deploymentsChanged, err := l.deploymentTable().index(ctx)
	if err != nil || l.applied != nil && jobsChanged == at.jobs && deploymentsChanged == at.deployments {
		return err
	}
	var stubs []*api.JobListStub
	if err := l.jobTable().scan(ctx, jobsChanged, func(stub *api.JobListStub) { stubs = append(stubs, stub) }); err != nil {
		return err
	}
	var deployments []*api.Deployment
	if err := l.deploymentTable().scan(ctx, deploymentsChanged, func(d *api.Deployment) { deployments = append(deployments, d) }); err != nil {
		return err
	}
	l.mirror.replaceRollouts(listedRollouts(stubs, deployments))
	at.jobs = jobsChanged
	at.deployments = deploymentsChanged
	return each(ctx, l.mirror.differingJobs(stubs), l.readJob)
}

func (l *lister) readJob(ctx context.Context, key jobKey) error {
	spec, _, err := l.api.Jobs().Info(key.id, query(ctx, key.namespace))
	var summary *api.JobSummary
	if err == nil {
		summary, _, err = l.api.Jobs().Summary(key.id, query(ctx, key.namespace))
	}
	if err != nil && !missing(err) {
		return fmt.Errorf("read job %s: %w", key, err)
	}
	latest, err := l.jobs.rolloutOf(ctx, spec)
	if err != nil {
		return err
	}
	if summary == nil {
		// The job does not exist, or was purged between the two reads.
		spec = nil
	}
	found := demand{spec: spec, queued: queuedOf(summary)}
	if spec != nil && len(found.queued) > 0 && slices.ContainsFunc(present(spec.TaskGroups), hasPerAlloc) {
		allocs, _, err := l.api.Jobs().Allocations(key.id, false, query(ctx, key.namespace))
		if err != nil {
			return fmt.Errorf("read the allocations of job %s: %w", key, err)
		}
		found.spent = spentSlots(spec, allocs)
	}
	l.mirror.putJob(key, found, latest)
	return nil
}
