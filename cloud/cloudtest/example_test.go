package cloudtest_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/cloudtest"
)

// rack sells one kind of machine. A real provider keeps this list in its cloud, as tags.
type rack struct {
	mu       sync.Mutex
	machines []cloud.Instance
}

func (*rack) Name() string { return "rack" }

func (*rack) MachineTypes(context.Context, cloud.Pool) ([]cloud.MachineType, error) {
	return []cloud.MachineType{{
		Name:        "blade",
		Labels:      map[string]string{"kubernetes.io/arch": "amd64"},
		Allocatable: corev1.ResourceList{"cpu": resource.MustParse("16"), "memory": resource.MustParse("60Gi")},
		Offerings:   []cloud.Offering{{Zone: "basement", CapacityType: cloud.OnDemand, Price: 0.2}},
	}}, nil
}

func (r *rack) Launch(_ context.Context, req cloud.LaunchRequest) (batch []cloud.Instance, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range req.Count {
		// The id comes from the token, so a repeated request finds its machines and starts none.
		machine := cloud.Instance{
			ID: fmt.Sprintf("rack:///%s-%d", req.Token, i), State: cloud.Running,
			Choice: req.Choices[0], Pool: req.Pool.Name, Token: req.Token,
		}
		if !slices.Contains(r.machines, machine) {
			r.machines = append(r.machines, machine)
		}
		batch = append(batch, machine)
	}
	return batch, nil
}

func (r *rack) Instances(context.Context) ([]cloud.Instance, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.machines), nil
}

func (r *rack) Instance(_ context.Context, id string) (cloud.Instance, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, machine := range r.machines {
		if machine.ID == id {
			return machine, nil
		}
	}
	return cloud.Instance{}, cloud.ErrNotFound
}

func (r *rack) Terminate(_ context.Context, id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machines = slices.DeleteFunc(r.machines, func(m cloud.Instance) bool { return m.ID == id })
	return nil
}

func TestRack(t *testing.T) {
	cloudtest.Run(t, cloudtest.Config{New: func(*testing.T) cloud.Provider { return &rack{} }})
}
