package simkube_test

import (
	"errors"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/cloudtest"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/provider/simcloud"
	"github.com/neap/neap/internal/provider/simkube"
)

// newServer returns a client whose ConfigMap has a version, as the fake's own do not.
func newServer() *fake.Clientset {
	client := fake.NewClientset()
	version := 0
	client.PrependReactor("*", "configmaps", func(action clienttesting.Action) (bool, runtime.Object, error) {
		write, ok := action.(clienttesting.UpdateAction)
		if !ok {
			return false, nil, nil
		}
		state := write.GetObject().(*corev1.ConfigMap)
		if action.GetVerb() == "update" && state.ResourceVersion != strconv.Itoa(version) {
			return true, nil, apierrors.NewConflict(corev1.Resource("configmaps"), state.Name, errors.New("too old"))
		}
		version++
		state.UID = "state"
		state.ResourceVersion = strconv.Itoa(version)
		return false, nil, nil
	})
	return client
}

func attach(t *testing.T, client *fake.Clientset, readOnly bool) *simkube.Cloud {
	group := &v1alpha1.NodeGroup{Spec: v1alpha1.NodeGroupSpec{InstanceTypes: []string{"std-2"}, Zones: []string{"zone-a"}, Max: 10}}
	group.Metadata.Name = "workers"
	groups, err := simcloud.GroupsOf([]*v1alpha1.NodeGroup{group}, catalog.Simulated())
	if err != nil {
		t.Fatal(err)
	}
	c, err := simkube.Attach(client, simkube.Options{Config: simcloud.Config{Catalog: catalog.Simulated(), Groups: groups}, ReadOnly: readOnly})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestConformance(t *testing.T) {
	cloudtest.Run(t, cloudtest.Config{New: func(t *testing.T) cloud.Provider { return attach(t, newServer(), false) }})
}

func launch(token string) cloud.LaunchRequest {
	return cloud.LaunchRequest{Token: token, Count: 1, Choices: []cloud.Choice{{MachineType: "std-2", Zone: "zone-a", CapacityType: cloud.OnDemand}}}
}

func TestReplicasThatRaceLoseNothing(t *testing.T) {
	server := newServer()
	first := attach(t, server, false)
	second := attach(t, server, false)
	if _, err := first.Launch(t.Context(), launch("a")); err != nil {
		t.Fatal(err)
	}
	var errs [2]error
	err := first.Do(t.Context(), func(c *simcloud.Cloud) {
		_, errs[0] = second.Launch(t.Context(), launch("b"))
		_, errs[1] = c.Launch(t.Context(), launch("c"))
	})
	instances, listed := second.Instances(t.Context())
	err = errors.Join(err, errs[0], errs[1], listed)
	if err != nil || len(instances) != 3 {
		t.Errorf("three tokens gave %+v, %v", instances, err)
	}
}

func TestAReadOnlyCloudWritesNothing(t *testing.T) {
	server := newServer()
	c := attach(t, server, true)
	if _, err := c.Instances(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := c.Launch(t.Context(), launch("a")); err == nil || c.Grow(t.Context(), "workers", 0, 1) == nil {
		t.Error("it sold a machine")
	}
	for _, action := range server.Actions() {
		if action.GetVerb() != "get" {
			t.Errorf("it tried to %s", action.GetVerb())
		}
	}
}
