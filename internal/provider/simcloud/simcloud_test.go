package simcloud_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/cloudtest"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/provider/simcloud"
)

var scarce = cloud.Choice{MachineType: "gpu", Zone: "a", CapacityType: cloud.OnDemand}

func config(t *testing.T, now func() time.Time, machine, zone string, types []cloud.MachineType) simcloud.Config {
	groups, err := simcloud.GroupsOf([]*v1alpha1.NodeGroup{{
		Metadata: metav1.ObjectMeta{Name: "workers"},
		Spec:     v1alpha1.NodeGroupSpec{InstanceTypes: []string{machine}, Zones: []string{zone}, Max: 10},
	}}, types)
	if err != nil {
		t.Fatal(err)
	}
	return simcloud.Config{Now: now, Catalog: types, Groups: groups}
}

// small returns a cloud that has two machines to sell, and its clock.
func small(t *testing.T) (*simcloud.Cloud, *time.Time, simcloud.Config) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	c := config(t, func() time.Time { return now }, "gpu", "a", []cloud.MachineType{{
		Name:        "gpu",
		Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4"), "nvidia.com/gpu": resource.MustParse("1")},
		Offerings:   []cloud.Offering{{Zone: "a", CapacityType: cloud.OnDemand, Price: 1, Available: new(2)}},
	}})
	c.Boot = time.Minute
	c.GPUDelay = 20 * time.Second
	c.GroupCreation = 5 * time.Minute
	return simcloud.New(c), &now, c
}

func refusal(err error) cloud.ErrorKind {
	if refusal, ok := cloud.Definite(err); ok {
		return refusal.Kind
	}
	return ""
}

func TestConformance(t *testing.T) {
	cloudtest.Run(t, cloudtest.Config{New: func(t *testing.T) cloud.Provider {
		return simcloud.New(config(t, time.Now, "std-2", "zone-a", catalog.Simulated()))
	}})
}

func TestATokenOutlivesTheProcess(t *testing.T) {
	c, _, config := small(t)
	request := cloud.LaunchRequest{Token: "t", Count: 3, Choices: []cloud.Choice{scarce}}
	first, err := c.Launch(t.Context(), request)
	if len(first) != 2 || refusal(err) != cloud.NoCapacity {
		t.Fatalf("3 of a stock of 2 gave %d machines and %v", len(first), err)
	}
	saved, err := c.Save()
	if err != nil {
		t.Fatal(err)
	}
	restored := simcloud.New(config)
	if err := restored.Restore(saved); err != nil {
		t.Fatal(err)
	}
	again, err := restored.Launch(t.Context(), request)
	if diff := cmp.Diff(first, again); diff != "" || refusal(err) != cloud.NoCapacity || len(restored.Machines()) != 2 {
		t.Errorf("the repeated launch gave %v and other machines:\n%s", err, diff)
	}
	if restored.Restore([]byte(`{"format":2}`)) == nil {
		t.Error("a later format was accepted")
	}
}

func TestGPUsComeLate(t *testing.T) {
	c, now, _ := small(t)
	if _, err := c.Launch(t.Context(), cloud.LaunchRequest{Token: "t", Count: 1, Choices: []cloud.Choice{scarce}, Labels: map[string]string{"team": "a"}}); err != nil {
		t.Fatal(err)
	}
	node := c.Node(c.Machines()[0])
	if node.ReadyAt.Sub(*now) != time.Minute || node.GPUsAt.Sub(*now) != 80*time.Second || node.Labels[simcloud.GPULabel] == "" || node.Labels["team"] != "a" {
		t.Errorf("the node is %+v", node)
	}
}

func TestGrowthBeyondTheStock(t *testing.T) {
	c, _, _ := small(t)
	if err := c.GrowAtomically(t.Context(), "workers", 0, 3); refusal(err) != cloud.NoCapacity || len(c.Machines()) != 0 {
		t.Fatalf("atomic growth gave %v and %d machines", err, len(c.Machines()))
	}
	if err := c.Grow(t.Context(), "workers", 0, 3); err != nil || len(c.Machines()) != 2 || c.PeekGroups()[0].Failure == nil {
		t.Fatalf("plain growth gave %v, %d machines and %+v", err, len(c.Machines()), c.PeekGroups()[0])
	}
	if err := c.Cancel(t.Context(), "workers", 3, 1); !errors.Is(err, cloud.ErrConflict) {
		t.Errorf("cancelling a delivered machine gave %v", err)
	}
	if err := c.Cancel(t.Context(), "workers", 3, 2); err != nil || c.PeekGroups()[0].Failure != nil {
		t.Errorf("cancelling the undelivered machine gave %v and %+v", err, c.PeekGroups()[0])
	}
}

func TestCreationTakesTime(t *testing.T) {
	type outcome struct{ Listed, Upcoming, Failed bool }
	for doom, want := range map[simcloud.Doom]outcome{"": {Listed: true}, simcloud.Fails: {true, true, true}, simcloud.Vanishes: {}} {
		c, now, _ := small(t)
		c.Hamper(simcloud.CreationFault{Until: now.Add(time.Second), Doom: doom})
		if err := c.CreateGroup(t.Context(), cloud.GroupSpec{Name: "new", Choice: scarce, Max: 2}); err != nil || !c.IsUpcoming("new") {
			t.Fatalf("creation gave %v, or the group exists already", err)
		}
		if err := c.Grow(t.Context(), "new", 0, 1); refusal(err) != cloud.Invalid {
			t.Errorf("growing an upcoming group gave %v", err)
		}
		*now = now.Add(5 * time.Minute)
		groups, _ := c.Groups(t.Context())
		if got := (outcome{len(groups) == 2, c.IsUpcoming("new"), groups[len(groups)-1].Failure != nil}); got != want {
			t.Errorf("doom %q: got %+v, want %+v", doom, got, want)
		}
	}
}

func TestAGroupReplacesAnInterruptedMachine(t *testing.T) {
	c, now, _ := small(t)
	c.Retarget("workers", 1)
	old := c.Machines()[0]
	c.ReleaseImage()
	c.Warn(old.ID, cloud.Interruption, 2*time.Minute)
	if notices, _ := c.Notices(t.Context()); len(notices) != 1 || notices[0].InstanceID != old.ID {
		t.Fatalf("the notices are %+v", notices)
	}
	if drift, _ := c.Drift(t.Context(), cloud.Pool{}, old.Instance); drift == "" {
		t.Error("a machine of the old image has not drifted")
	}
	*now = now.Add(2 * time.Minute)
	machines := c.Machines()
	if len(machines) != 1 || machines[0].ID == old.ID {
		t.Fatalf("the machines are %+v", machines)
	}
	if drift, _ := c.Drift(t.Context(), cloud.Pool{}, machines[0].Instance); drift != "" {
		t.Errorf("its successor has drifted: %s", drift)
	}
}

// The stored form is put together from several parts of the cloud, and must lose none of them.
func TestEveryPartOfTheStoredFormIsKept(t *testing.T) {
	c, now, settings := small(t)
	c.ReleaseImage()
	started, err := c.Launch(t.Context(), cloud.LaunchRequest{Token: "t", Count: 1, Choices: []cloud.Choice{scarce}})
	if err != nil {
		t.Fatal(err)
	}
	c.Warn(started[0].ID, cloud.Rebalance, 0)
	c.Withhold(simcloud.Shortage{Choice: scarce})
	c.Hamper(simcloud.CreationFault{Until: now.Add(time.Hour), Doom: simcloud.Fails})
	save := func(c *simcloud.Cloud) []byte {
		data, err := c.Save()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	saved := save(c)

	var parts map[string]json.RawMessage
	if err := json.Unmarshal(saved, &parts); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"format", "revision", "serial", "image", "machines", "groups", "launches", "notices", "shortages", "creations"} {
		if value := string(parts[name]); value == "" || value == "0" {
			t.Errorf("the stored form has no %s", name)
		}
	}
	settings.Groups = nil
	restored := simcloud.New(settings)
	if err := restored.Restore(saved); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(saved), string(save(restored))); diff != "" {
		t.Errorf("a restored cloud saves another state (-before +after):\n%s", diff)
	}
}
