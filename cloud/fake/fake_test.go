package fake_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
)

var _ interface {
	cloud.Launcher
	cloud.Grouper
	cloud.AtomicGrower
	cloud.GroupCreator
	cloud.UpcomingChecker
	cloud.Classer
	cloud.Pricer
	cloud.Limiter
	cloud.GPULabeler
	cloud.Drifter
	cloud.Repairer
	cloud.Notifier
} = fake.New()

var (
	spot     = cloud.Choice{MachineType: "small", Zone: "zone-a", CapacityType: cloud.Spot}
	onDemand = cloud.Choice{MachineType: "small", Zone: "zone-a", CapacityType: cloud.OnDemand}
	errBoom  = errors.New("boom")
)

func request(token string, count int, choices ...cloud.Choice) cloud.LaunchRequest {
	return cloud.LaunchRequest{Token: token, Pool: cloud.Pool{Name: "general"}, Count: count, Choices: choices}
}

func count(t *testing.T, p *fake.Provider) int {
	t.Helper()
	instances, err := p.Instances(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return len(instances)
}

func kind(err error) cloud.ErrorKind {
	if refusal, ok := cloud.Definite(err); ok {
		return refusal.Kind
	}
	return ""
}

func withGroup() *fake.Provider {
	p := fake.New()
	small := fake.Default()[0]
	p.AddGroup(cloud.Group{Name: "workers", Max: 5, Template: fake.TemplateOf(small, small.Offerings[0])})
	return p
}

func TestCatalogBuilders(t *testing.T) {
	third := fake.Incrementing(3)[2]
	if got := third.Allocatable; got.Cpu().Value() != 3 || got.Memory().Value() != 6<<30 || got.Pods().Value() != 30 {
		t.Errorf("the third incrementing type has %v", got)
	}
	names := map[string]bool{}
	for _, machine := range fake.Assorted() {
		names[machine.Name] = true
	}
	if want := 7 * 4 * 4 * 6; len(names) != want {
		t.Errorf("%d distinct assorted types, want %d", len(names), want)
	}
	custom := fake.NewMachineType(fake.TypeOptions{Name: "c", Labels: map[string]string{"rack": "7"}, Resources: corev1.ResourceList{
		"cpu": resource.MustParse("8"), "memory": resource.MustParse("10G"), fake.GPUVendorB: resource.MustParse("2"),
	}})
	if l := custom.Labels; l["rack"] != "7" || l[fake.LabelSize] != "large" || l[fake.LabelCores] != "8" {
		t.Errorf("labels are %v", l)
	}
	if price := custom.Offerings[0].Price; math.Abs(price-3.8) > 1e-9 {
		t.Errorf("price is %v, want 0.8 + 1 + 2", price)
	}
}

func TestCatalogsAndErrorsPerPool(t *testing.T) {
	p := fake.New()
	p.SetPoolCatalog("few", fake.Incrementing(2))
	p.SetPoolError("broken", errBoom)
	few, _ := p.MachineTypes(t.Context(), cloud.Pool{Name: "few"})
	other, _ := p.MachineTypes(t.Context(), cloud.Pool{Name: "other"})
	_, err := p.MachineTypes(t.Context(), cloud.Pool{Name: "broken"})
	if len(few) != 2 || len(other) != len(fake.Default()) || !errors.Is(err, errBoom) {
		t.Errorf("got %d and %d types, and %v", len(few), len(other), err)
	}
}

func TestLaunchTakesTheBestChoiceLeft(t *testing.T) {
	p := fake.New()
	p.SetCatalog([]cloud.MachineType{fake.NewMachineType(fake.TypeOptions{Name: "small", Offerings: []cloud.Offering{
		{Zone: "zone-a", CapacityType: cloud.Spot}, {Zone: "zone-a", CapacityType: cloud.OnDemand, Available: new(2)},
	}})})
	p.SetSoldOut(spot, true)
	got, err := p.Launch(t.Context(), request("a", 3, spot, onDemand))
	if len(got) != 2 || got[0].Choice != onDemand || kind(err) != cloud.NoCapacity {
		t.Errorf("got %v and %v, want the two on-demand machines and NoCapacity", got, err)
	}
	if types, _ := p.MachineTypes(t.Context(), cloud.Pool{}); *types[0].Offerings[1].Available != 0 {
		t.Error("the stock did not fall")
	}
}

func TestScriptedFailures(t *testing.T) {
	p := fake.New()
	p.FailNext(fake.OpLaunch, errBoom)
	p.LoseNextReply(fake.OpLaunch)
	req := request("a", 1, spot)
	for i, want := range []struct {
		err      error
		machines int
	}{{errBoom, 0}, {context.DeadlineExceeded, 1}, {nil, 1}} {
		if _, err := p.Launch(t.Context(), req); !errors.Is(err, want.err) || count(t, p) != want.machines {
			t.Errorf("call %d: %v with %d machines, want %+v", i, err, count(t, p), want)
		}
	}
	if _, err := p.Launch(t.Context(), request("a", 2, spot)); err == nil {
		t.Error("a changed request under the same token was taken")
	}
	p.CapCreates(1)
	if got, err := p.Launch(t.Context(), request("b", 2, spot)); len(got) != 1 || kind(err) != cloud.Quota {
		t.Errorf("under a cap of 1: %v, %v", got, err)
	}
	if calls := p.Calls(fake.OpLaunch); len(calls) != 5 || calls[4].Request.Token != "b" {
		t.Errorf("the log has %v", calls)
	}
}

func TestHooksSeeAndCanVeto(t *testing.T) {
	p := withGroup()
	ctx := t.Context()
	var seen []string
	note := func(words ...any) error {
		seen = append(seen, fmt.Sprint(words...))
		return nil
	}
	p.SetHooks(fake.Hooks{
		OnScaleUp:   func(group string, delta int) error { return note("up ", group, " ", delta) },
		OnScaleDown: func(group, id string) error { return note("down ", group, " ", id) },
		OnCreate:    func(group string) error { return note("create ", group) },
		OnDelete:    func(string) error { return errBoom },
		HasInstance: func(string) (bool, error) { return false, nil },
	})
	err := errors.Join(p.Grow(ctx, "workers", 0, 2), p.Terminate(ctx, "fake:///i-0001"), p.CreateGroup(ctx, cloud.GroupSpec{Name: "new", Choice: spot}))
	if want := []string{"up workers 2", "down workers fake:///i-0001", "create new"}; err != nil || !slices.Equal(seen, want) {
		t.Errorf("hooks saw %q (%v), want %q", seen, err, want)
	}
	if _, err := p.Instance(ctx, "fake:///i-0002"); !errors.Is(err, cloud.ErrNotFound) {
		t.Errorf("HasInstance was not heeded: %v", err)
	}
	err = p.DeleteGroup(ctx, "new")
	if groups, _ := p.Groups(ctx); !errors.Is(err, errBoom) || len(groups) != 2 {
		t.Errorf("the veto gave %v and left %d groups", err, len(groups))
	}
}

func TestHeldDeliveryAndAtomicGrowth(t *testing.T) {
	p := withGroup()
	ctx := t.Context()
	p.HoldDelivery("workers", true)
	if err := p.Grow(ctx, "workers", 0, 3); err != nil || len(p.Deliver("workers", 1)) != 1 {
		t.Fatal(err)
	}
	if err := p.Cancel(ctx, "workers", 3, 1); err != nil || count(t, p) != 1 {
		t.Errorf("cancelling what was not delivered: %v", err)
	}
	p.CapCreates(1)
	err := p.GrowAtomically(ctx, "workers", 1, 3)
	if groups, _ := p.Groups(ctx); kind(err) != cloud.Quota || groups[0].Target != 1 {
		t.Errorf("atomic growth past the cap gave %v and the target %d", err, groups[0].Target)
	}
}

func TestUpcomingGroupsCannotGrow(t *testing.T) {
	p := fake.New()
	ctx := t.Context()
	p.CreateAsynchronously(true)
	if err := p.CreateGroup(ctx, cloud.GroupSpec{Name: "new", Choice: spot, Max: 3}); err != nil || !cloud.CheckerOf(p).IsUpcoming("new") {
		t.Fatalf("not upcoming: %v", err)
	}
	if p.Grow(ctx, "new", 0, 1) == nil {
		t.Error("an upcoming group grew")
	}
	p.SetUpcoming("new", false)
	if err := p.Grow(ctx, "new", 0, 1); err != nil {
		t.Error(err)
	}
	if cloud.CheckerOf(struct{ cloud.Grouper }{p}).IsUpcoming("new") {
		t.Error("the default checker said yes")
	}
}

func TestResetForgetsEverything(t *testing.T) {
	p := withGroup()
	ctx := t.Context()
	p.SetDrift("", "old image")
	p.SetRepairPolicies(cloud.RepairPolicy{Condition: "Ready"})
	p.SetNodeClassKinds("TestClass")
	p.SetUpcoming("workers", true)
	p.Notify(cloud.Notice{InstanceID: "a"})
	set := func() []bool {
		drift, _ := p.Drift(ctx, cloud.Pool{}, cloud.Instance{ID: "a"})
		notices, _ := p.Notices(ctx)
		groups, _ := p.Groups(ctx)
		return []bool{drift != "", len(notices) > 0, len(groups) > 0, len(p.RepairPolicies()) > 0, len(p.NodeClassKinds()) > 0, p.IsUpcoming("workers"), len(p.Calls()) > 1}
	}
	set()
	if got := set(); slices.Contains(got, false) {
		t.Errorf("before the reset: %v", got)
	}
	p.Reset()
	if got := set(); slices.Contains(got, true) {
		t.Errorf("after the reset: %v", got)
	}
}

func TestConcurrentLaunchesShareTokens(t *testing.T) {
	p := fake.New()
	var launches sync.WaitGroup
	for i := range 40 {
		launches.Go(func() {
			if _, err := p.Launch(t.Context(), request(fmt.Sprint(i%10), 2, spot)); err != nil {
				t.Error(err)
			}
		})
	}
	launches.Wait()
	if got := count(t, p); got != 20 {
		t.Errorf("%d machines, want 2 for each of 10 tokens", got)
	}
}
