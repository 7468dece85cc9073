package clusterapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// withGroup reads a group and its Machines afresh, and acts on them. Every write names the version
// that was read, so if a controller got in between, it all starts over.
func (p *provider) withGroup(ctx context.Context, name string, act func(*group) error) error {
	unlock, err := p.locks.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return p.write(func() error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			g, err := p.readGroup(ctx, name)
			if err != nil {
				return err
			}
			if g.paused() {
				return nodegroup.Throttled("%s is paused", name)
			}
			return act(g)
		})
	})
}

// write makes changes unless the provider is read-only, and tells the API server's refusals from its failures.
func (p *provider) write(change func() error) error {
	if p.readOnly {
		return nodegroup.Invalid("the provider is read-only")
	}
	err := change()
	switch {
	case apierrors.IsTooManyRequests(err):
		return nodegroup.Throttled("%v", err)
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return nodegroup.Invalid("%v", err)
	}
	return err
}

func (p *provider) readGroup(ctx context.Context, name string) (*group, error) {
	pick := func(machines []*machine) (*group, error) {
		groups, err := p.readGroups(ctx, machines)
		if i := slices.IndexFunc(groups, func(g *group) bool { return g.sizes.Name == name }); i >= 0 {
			return groups[i], nil
		}
		return nil, cmp.Or(err, fmt.Errorf("group %s: %w", name, cloud.ErrNotFound))
	}
	g, err := pick(nil)
	if err != nil {
		return nil, err
	}
	selector := p.ofCluster()
	if narrow := g.Spec.Selector; narrow != nil && len(narrow.MatchLabels) > 0 {
		selector += "," + metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: narrow.MatchLabels})
	}
	machines, err := list[machine](ctx, p.resource(kindMachine, g.Namespace), selector)
	if err != nil {
		return nil, err
	}
	return pick(machines)
}

// change is a merge patch that holds only for one version of an object. A nil annotation is removed.
type change struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Replicas *int `json:"replicas"`
	} `json:"spec,omitzero"`
}

func (p *provider) patch(ctx context.Context, kind string, object metav1.ObjectMeta, annotations map[string]*string, replicas *int) error {
	var c change
	c.Metadata.ResourceVersion = object.ResourceVersion
	c.Metadata.Annotations = annotations
	c.Spec.Replicas = replicas
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	_, err = p.resource(kind, object.Namespace).Patch(ctx, object.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: "neap"})
	return err
}

func (p *provider) Grow(ctx context.Context, name string, from, to int) error {
	return p.withGroup(ctx, name, func(g *group) error {
		if must, err := nodegroup.MustGrow(g.sizes, from, to); !must {
			return err
		}
		// The new room would otherwise be filled by a Machine that was given up, and stay so.
		if err := p.destroy(ctx, slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool { return !g.removed(m) })); err != nil {
			return err
		}
		return p.patch(ctx, g.Kind, g.ObjectMeta, nil, &to)
	})
}

// shrink marks the victims to go first, and then lowers the replicas. A mark that an interrupted
// call left on another Machine is lifted, or that one might go instead.
func (p *provider) shrink(ctx context.Context, g *group, victims []*machine, to int) error {
	if g.rollingOut() {
		return nodegroup.Throttled("%s is rolling out, so a decrease could remove another Machine", g.sizes.Name)
	}
	var removed []string
	for _, m := range g.machines {
		var err error
		switch victim := slices.Contains(victims, m); {
		case victim:
			err = p.patch(ctx, kindMachine, m.ObjectMeta, map[string]*string{annotationDelete: new(markedByNeap)}, nil)
			removed = append(removed, string(m.UID))
		case g.removed(m):
			removed = append(removed, string(m.UID))
		case m.Annotations[annotationDelete] == markedByNeap && m.DeletionTimestamp == nil:
			err = p.patch(ctx, kindMachine, m.ObjectMeta, map[string]*string{annotationDelete: nil}, nil)
		}
		if err != nil {
			return err
		}
	}
	return p.patch(ctx, g.Kind, g.ObjectMeta, map[string]*string{annotationRemoved: new(strings.Join(removed, ","))}, &to)
}

// finish leaves the victims of a shrink to their set. Deleting one before the set has seen its new
// size would have it replaced, and the set would then pick a victim of its own. But a set that is
// short of Machines, or has others to delete first, may never come to them.
func (p *provider) finish(ctx context.Context, g *group, victims []*machine, replicas int) error {
	staying := slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool {
		mark, marked := m.Annotations[annotationDelete]
		return g.leaving(m) || slices.Contains(victims, m) || marked && mark != markedByNeap
	})
	if len(staying) >= replicas {
		return nil
	}
	return p.destroy(ctx, victims)
}

func (p *provider) destroy(ctx context.Context, machines []*machine) error {
	for _, m := range machines {
		err := p.resource(kindMachine, m.Namespace).Delete(ctx, m.Name, *metav1.NewPreconditionDeleteOptions(string(m.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			return errors.New("deleting a Machine: " + err.Error()) // not a refusal: the replicas may be lowered
		}
	}
	return nil
}

func (p *provider) Cancel(ctx context.Context, name string, from, to int) error {
	return p.withGroup(ctx, name, func(g *group) error {
		if must, err := nodegroup.MustCancel(g.sizes, g.delivered(), from, to); !must {
			return err
		}
		// Marking fails if the Machine has changed since it was read, as it has if its machine arrived.
		victims := slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool { return m.Spec.ProviderID != "" || g.leaving(m) })
		failed := func(m *machine) int {
			if m.failure() != nil {
				return 1
			}
			return 0
		}
		slices.SortStableFunc(victims, func(a, b *machine) int {
			return cmp.Or(failed(b)-failed(a), b.CreationTimestamp.Compare(a.CreationTimestamp.Time))
		})
		victims = victims[:max(0, g.delivered()+len(victims)-to)]
		if err := p.shrink(ctx, g, victims, to); err != nil {
			return err
		}
		return p.finish(ctx, g, victims, to)
	})
}

func (p *provider) Terminate(ctx context.Context, id string) error {
	instance, err := p.Instance(ctx, id)
	if err != nil {
		return err
	}
	if instance.Group == "" {
		return nodegroup.Invalid("%s is in no group that is annotated for autoscaling", id)
	}
	return p.withGroup(ctx, instance.Group, func(g *group) error {
		i := slices.IndexFunc(g.machines, func(m *machine) bool { return m.Spec.ProviderID == id })
		switch {
		case i < 0 && slices.Contains(g.Spec.ProviderIDList, id):
			return nodegroup.Invalid("%s has no Machine for %s, so that one cannot be chosen for removal", instance.Group, id)
		case i < 0:
			return fmt.Errorf("%s: %w", id, cloud.ErrNotFound)
		case g.machines[i].DeletionTimestamp != nil:
			return nil
		case g.removed(g.machines[i]):
			return p.finish(ctx, g, g.machines[i:i+1], g.sizes.Target)
		case g.sizes.Target <= g.sizes.Min, g.picksItsOwnVictim():
			return p.destroy(ctx, g.machines[i:i+1])
		}
		if err := p.shrink(ctx, g, g.machines[i:i+1], g.sizes.Target-1); err != nil {
			return err
		}
		return p.finish(ctx, g, g.machines[i:i+1], g.sizes.Target-1)
	})
}
