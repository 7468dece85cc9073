package gce

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/groupcloud"
	"github.com/neap/neap/internal/provider/jsonapi"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// maxNamed is the most instances that one call may name.
const maxNamed = 1000

// manager is a managed instance group, as far as Neap reads it.
type manager struct {
	Name             string    `json:"name"`
	SelfLink         link      `json:"selfLink"`
	BaseInstanceName string    `json:"baseInstanceName"`
	TargetSize       int       `json:"targetSize"`
	Created          time.Time `json:"creationTimestamp"`
	InstanceTemplate link      `json:"instanceTemplate"`
	Versions         []struct {
		InstanceTemplate link `json:"instanceTemplate"`
		TargetSize       struct{ Fixed, Percent *int }
	} `json:"versions"`
	DistributionPolicy struct {
		Zones []struct{ Zone link }
	} `json:"distributionPolicy"`
	InstanceFlexibilityPolicy struct {
		InstanceSelections map[string]struct{ MachineTypes []string }
	} `json:"instanceFlexibilityPolicy"`
	UpdatePolicy struct{ InstanceRedistributionType string } `json:"updatePolicy"`
	Status       struct {
		IsStable   bool
		Autoscaler link
	} `json:"status"`
}

func (m *manager) location() string {
	return cmp.Or(m.SelfLink.part("zones"), m.SelfLink.part("regions"))
}

func (m *manager) regional() bool { return m.SelfLink.part("zones") == "" }

// group is one of the cluster's groups. It is a groupcloud.Group.
type group struct {
	groups *managedGroups
	*manager
	// pool is nil outside GKE.
	pool  *nodePool
	state groupcloud.State
}

func (g *group) setState(state groupcloud.State) {
	state.Target = g.TargetSize
	state.Busy = !g.Status.IsStable
	if len(g.DistributionPolicy.Zones) > 1 && g.UpdatePolicy.InstanceRedistributionType != "NONE" {
		state.Warnings = append(state.Warnings, "instance redistribution is on, so Google may delete busy instances to even out the zones: set it to NONE")
	}
	if g.Status.Autoscaler != "" {
		state.Contest("the autoscaler "+g.Status.Autoscaler.name()+" is attached to it", g.groups.readOnly)
	}
	if g.pool != nil {
		g.pool.restrain(&state, g.groups.readOnly)
	}
	g.state = state
}

func (g *group) State() groupcloud.State { return g.state }

func (g *group) method(name string) string {
	return g.groups.at(g.location(), "instanceGroupManagers", g.Name, name)
}

type managedInstance struct {
	Name           string `json:"name"`
	Instance       link   `json:"instance"`
	CurrentAction  string `json:"currentAction"`
	InstanceStatus string `json:"instanceStatus"`
	TargetStatus   string `json:"targetStatus"`
	LastAttempt    struct{ Errors faults }
	Chosen         struct{ MachineType link } `json:"propertiesFromFlexibilityPolicy"`
}

func (g *group) Members(ctx context.Context) (members []groupcloud.Member, err error) {
	list := jsonapi.Request{Method: http.MethodPost, Path: g.method("listManagedInstances"), Reads: true}
	err = eachPage(ctx, g.groups.compute, list, func(some page[[]managedInstance]) {
		for _, instance := range some.ManagedInstances {
			// Those on standby, and those that are being let go, do not count towards the target.
			if instance.CurrentAction != "ABANDONING" && instance.TargetStatus != "STOPPED" && instance.TargetStatus != "SUSPENDED" {
				members = append(members, g.member(instance))
			}
		}
	})
	return members, err
}

func (g *group) member(instance managedInstance) groupcloud.Member {
	m := groupcloud.Member{Name: cmp.Or(string(instance.Instance), instance.Name)}
	m.Zone = instance.Instance.part("zones")
	m.ID = providerID(g.SelfLink.part("projects"), m.Zone, link(m.Name).name())
	if instance.Chosen.MachineType != "" {
		m.MachineType = instance.Chosen.MachineType.name()
	}
	switch action := instance.CurrentAction; {
	case action == "DELETING":
		m.State = cloud.Stopping
	case strings.HasPrefix(action, "CREATING"):
		m.State = cloud.Starting
		// A stock-out can still strike while an instance is provisioned or staged.
		m.Undelivered = instance.InstanceStatus != "RUNNING"
		m.Failure = instance.LastAttempt.Errors.refusal()
		if m.Failure != nil && m.Failure.Kind == cloud.Throttled {
			m.Failure = nil
		}
	default:
		m.State = cloud.Running
	}
	return m
}

// growth is one request for more machines. Compute Engine carries out a request id only once.
type growth struct {
	from, to  int
	requestID string
	names     []named
}

type named struct {
	Name string `json:"name"`
}

func (g *group) Resize(ctx context.Context, to int) error {
	if to < g.TargetSize {
		return nodegroup.Throttled("%s has yet to name the machines that are to be cancelled", g.state.Name)
	}
	asked, ok := g.groups.growths.Get(g.state.Name)
	if !ok || asked.from != g.TargetSize || asked.to != to {
		asked = g.newGrowth(to)
		g.groups.growths.Put(g.state.Name, asked)
	}
	write := jsonapi.Request{Path: g.method("resize"), Query: url.Values{"requestId": {asked.requestID}}}
	if asked.names == nil {
		write.Query.Set("size", strconv.Itoa(to))
	} else {
		write.Path = g.method("createInstances")
		write.Body = struct {
			Instances []named `json:"instances"`
		}{asked.names}
	}
	err := g.groups.operate(ctx, g.location(), write)
	if _, refused := cloud.Definite(err); refused || err == nil || errors.Is(err, errOperation) {
		g.groups.growths.Forget(g.state.Name)
	}
	return err
}

// numbering ends a base name from which a group makes names in sequence, such as vm-###[1].
var numbering = regexp.MustCompile(`-#+(\[[0-9]+\])?$`)

// newGrowth names the new machines, because such a request cannot shrink a group that someone else has just grown.
// A regional group is given its size, as it takes names only with redistribution off.
func (g *group) newGrowth(to int) growth {
	asked := growth{from: g.TargetSize, to: to, requestID: uuid.NewString()}
	if g.regional() || to-g.TargetSize > maxNamed {
		return asked
	}
	base := numbering.ReplaceAllString(g.BaseInstanceName, "")
	for range to - g.TargetSize {
		// A base name has at most 58 characters, and an instance's name 63.
		asked.names = append(asked.names, named{fmt.Sprintf("%.54s-%.8s", base, strings.ToLower(rand.Text()))})
	}
	return asked
}

func (g *group) Delete(ctx context.Context, members []groupcloud.Member) error {
	// One that is queued has no URL and goes by its name, and no request may mix the two.
	var urls, names []string
	for _, m := range members {
		if strings.Contains(m.Name, "/") {
			urls = append(urls, m.Name)
		} else {
			names = append(names, m.Name)
		}
	}
	for _, alike := range [][]string{urls, names} {
		for some := range slices.Chunk(alike, maxNamed) {
			body := struct {
				Instances []string `json:"instances"`
				SkipGone  bool     `json:"skipInstancesOnValidationError"`
			}{some, true}
			if err := g.groups.operate(ctx, g.location(), jsonapi.Request{Path: g.method("deleteInstances"), Body: body}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *group) Describe(ctx context.Context, described *cloud.Group) {
	if err := g.groups.templates.describe(ctx, g, described); err != nil {
		nodegroup.Warn(described, "it cannot grow from zero: %v", err)
	} else if described.Template.CapacityType == cloud.Spot {
		g.groups.spot.Put(described.Name, struct{}{})
	}
}
