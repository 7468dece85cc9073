//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
)

// TestNomadAdapter checks what the engine relies on against the real server, with the shipped policy.
func TestNomadAdapter(t *testing.T) { onEachNomad(t, testNomadAdapter) }

func testNomadAdapter(t *testing.T, release nomadRelease) {
	n := release.start(t)
	n.launch("a", "local-2", "", nil)
	address := n.withToken(n.token)
	connect := func() *nomad.Cluster {
		cluster, err := nomad.Connect(t.Context(), nomad.Options{Address: address, Name: "a name/with.odd characters"})
		testbed.Must(t, err)
		return cluster
	}
	t.Run("store", func(t *testing.T) { checkNomadStore(t, connect().Store(), connect().Store()) })
	t.Run("one leader", func(t *testing.T) { checkNomadElection(t, connect) })
	t.Run("a token that sees one namespace is refused", func(t *testing.T) {
		narrow := n.tokenFor("narrow", `node { policy = "write" }`+"\n"+`namespace "default" { policy = "write" }`)
		_, err := nomad.Connect(t.Context(), nomad.Options{Address: n.withToken(narrow)})
		if err == nil || !strings.Contains(err.Error(), `read-job in namespace "*"`) {
			t.Errorf("got %v", err)
		}
	})
	n.waitClients(1)
	t.Run("marks", func(t *testing.T) { checkNomadMarks(t, n, connect) })
	t.Run("replicas and rollouts", func(t *testing.T) { checkNomadRollouts(t, n, connect) })
	t.Run("drain", func(t *testing.T) { checkNomadDrain(t, n, connect) })
}

func checkNomadStore(t *testing.T, one, other adapter.Store) {
	ctx := t.Context()
	claim := &v1alpha1.NodeClaim{}
	claim.Name = strings.Repeat("long.", 30)
	first, err := one.PutClaim(ctx, claim)
	testbed.Must(t, err)
	_, errTwice := other.PutClaim(ctx, claim)
	first.Spec.Pool = "changed"
	second, err := other.PutClaim(ctx, first)
	testbed.Must(t, err)
	_, errOld := one.PutClaim(ctx, first)
	errDeleteOld := one.DeleteClaim(ctx, first)
	claims, err := one.Claims(ctx)
	if err != nil || len(claims) != 1 || claims[0].Spec.Pool != "changed" || claims[0].ResourceVersion != second.ResourceVersion {
		t.Fatalf("read %v, %v", claims, err)
	}
	testbed.Must(t, errors.Join(one.DeleteClaim(ctx, second), other.DeleteClaim(ctx, second)))
	_, errDeleted := one.PutClaim(ctx, second)

	largest := adapter.Ledger{Data: []byte(`"` + strings.Repeat("x", 48<<10-2) + `"`)}
	stored, err := one.PutLedger(ctx, largest)
	testbed.Must(t, err)
	_, errLedger := other.PutLedger(ctx, largest)
	if read, err := other.Ledger(ctx); err != nil || read.Version != stored.Version || len(read.Data) != 48<<10 {
		t.Errorf("read a ledger of %d bytes at %q: %v", len(read.Data), read.Version, err)
	}
	for i, err := range []error{errTwice, errOld, errDeleteOld, errDeleted, errLedger} {
		if !errors.Is(err, adapter.ErrConflict) {
			t.Errorf("stale write %d: got %v, want a conflict", i, err)
		}
	}
}

func checkNomadElection(t *testing.T, connect func() *nomad.Cluster) {
	var leaders atomic.Int32
	results := make(chan error)
	for i := range 3 {
		cluster := connect()
		go func() {
			results <- cluster.Lead(t.Context(), fmt.Sprint(i), 5*time.Second, func(context.Context) error {
				defer leaders.Add(-1)
				if leaders.Add(1) > 1 {
					return errors.New("two replicas lead")
				}
				time.Sleep(1200 * time.Millisecond) // Long enough for a renewal, and for the others to try.
				return nil
			})
		}()
	}
	testbed.Must(t, errors.Join(<-results, <-results, <-results))
}

func checkNomadMarks(t *testing.T, n *nomadServer, connect func() *nomad.Cluster) {
	// Each step is taken by a new process, as after a restart.
	mark := func(mark model.Mark, want string) {
		t.Helper()
		cluster := connect()
		testbed.Must(t, cluster.Mark(t.Context(), cluster.View().Nodes[0], mark))
		node := connect().View().Nodes[0]
		testbed.Must(t, testbed.Equal(fmt.Sprintf("%s mark=%s cordoned=%t", n.nodes()[0].SchedulingEligibility, node.Mark, node.Cordoned), want))
	}
	mark(model.Closed, "ineligible mark=closed cordoned=false")
	mark(model.Closed, "ineligible mark=closed cordoned=false")
	mark(model.Open, "eligible mark= cordoned=false")

	_, err := n.Nodes().ToggleEligibility(n.nodes()[0].ID, false, nil)
	testbed.Must(t, err)
	mark(model.Closed, "ineligible mark=closed cordoned=true")
	mark(model.Open, "ineligible mark= cordoned=true")
	_, err = n.Nodes().ToggleEligibility(n.nodes()[0].ID, true, nil)
	testbed.Must(t, err)

	if err := connect().Mark(t.Context(), &model.Node{UID: "00000000-0000-0000-0000-000000000000"}, model.Closed); !errors.Is(err, adapter.ErrGone) {
		t.Errorf("marking a node that does not exist: %v", err)
	}
}

func checkNomadRollouts(t *testing.T, n *nomadServer, connect func() *nomad.Cluster) {
	ctx := t.Context()
	_, err := n.Namespaces().Register(&api.Namespace{Name: "shop"}, nil)
	testbed.Must(t, err)
	web := nomadJob("web.v2", 2, 100, 32)
	web.Namespace = new("shop")
	web.TaskGroups[0].Update = &api.UpdateStrategy{MaxParallel: new(2), HealthCheck: new("manual")}
	n.register(web)
	n.waitRunning(web, 2)
	watching := connect()
	go watching.Watch(ctx)
	// A listing, the event stream and a fresh read must all agree.
	expect := func(want string) {
		t.Helper()
		testbed.Must(t, testbed.Poll(ctx, 20*time.Second, "the allocation is "+want, func() error {
			listed := connect().View().Nodes[0]
			fresh, err := watching.ReadNode(ctx, listed)
			testbed.Must(t, err)
			for _, node := range []*model.Node{listed, watching.View().Nodes[0], fresh} {
				pod := node.Pods[0]
				serves, err := watching.Serves(ctx, pod)
				got := fmt.Sprintf("ready=%t serving=%t pinned=%t", pod.Ready, serves, pod.Pinned != nil)
				if err := errors.Join(err, testbed.Equal(got, want)); err != nil {
					return err
				}
			}
			return nil
		}))
	}
	expect("ready=false serving=false pinned=true")
	inShop := &api.WriteOptions{Namespace: "shop"}
	allocs := n.running(web)
	deployment, _, err := n.Jobs().LatestDeployment(*web.ID, &api.QueryOptions{Namespace: "shop"})
	testbed.Must(t, err)
	_, _, err = n.Deployments().SetAllocHealth(deployment.ID, []string{allocs[0].ID, allocs[1].ID}, nil, inShop)
	testbed.Must(t, err)
	expect("ready=true serving=true pinned=false")

	workload := watching.View().Nodes[0].Pods[0].Shape.Workload()
	count, err := watching.Replicas(ctx, workload)
	testbed.Must(t, errors.Join(err, testbed.Equal(count, 2)))
	_, _, err = n.Jobs().Deregister(*web.ID, false, inShop)
	testbed.Must(t, err)
	count, err = watching.Replicas(ctx, workload)
	testbed.Must(t, errors.Join(err, testbed.Equal(count, 0)))
	n.waitRunning(web, 0)
}

func checkNomadDrain(t *testing.T, n *nomadServer, connect func() *nomad.Cluster) {
	batch := nomadJob("batch", 1, 100, 32)
	batch.Type = new(api.JobTypeBatch)
	batch.TaskGroups[0].Update = nil
	system := nomadJob("system", 1, 100, 32)
	system.Type = new(api.JobTypeSystem)
	n.register(batch)
	n.register(system)
	n.waitRunning(batch, 1)
	n.waitRunning(system, 1)

	ctx := t.Context()
	cluster := connect()
	pool := &v1alpha1.NodePool{Spec: v1alpha1.NodePoolSpec{Nomad: &v1alpha1.NomadPool{}}}
	node := cluster.View().Nodes[0]
	work := disrupt.Eviction{Node: node, Pods: node.Pods[:1], Force: true}
	testbed.Must(t, cluster.Mark(ctx, node, model.Closed))
	_, err := cluster.Evict(ctx, work)
	testbed.Must(t, err)
	n.waitRunning(batch, 0)
	testbed.Must(t, testbed.Equal(len(n.running(system)), 1))
	_, err = cluster.Evict(ctx, disrupt.Eviction{Node: node, Pods: node.Pods[1:]})
	testbed.Must(t, err)
	n.waitRunning(system, 0)
	testbed.Must(t, connect().Undrain(ctx, node))
	if node := n.nodes()[0]; node.Drain || node.SchedulingEligibility != api.NodeSchedulingIneligible {
		t.Errorf("after Undrain the node is %s, and draining is %t", node.SchedulingEligibility, node.Drain)
	}

	testbed.Must(t, n.cloud("").Terminate(ctx, node.ProviderID))
	testbed.Must(t, cluster.Forget(ctx, node, pool))
	if listed, seen := len(n.nodes()), len(connect().View().Nodes); listed != 1 || seen != 0 {
		t.Errorf("with no purge, Nomad lists %d nodes and Neap sees %d; want 1 and 0", listed, seen)
	}
	pool.Spec.Nomad.Purge = true
	testbed.Must(t, errors.Join(cluster.Forget(ctx, node, pool), cluster.Forget(ctx, node, pool)))
	left, _, err := n.Variables().PrefixList("neap/", nil)
	left = slices.DeleteFunc(left, func(v *api.VariableMetadata) bool { return !strings.Contains(v.Path, "/nodes/") })
	if err != nil || len(left) != 0 || len(n.nodes()) != 0 {
		t.Errorf("after a purge there are %d notes and %d nodes: %v", len(left), len(n.nodes()), err)
	}
}
