package simcloud

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
)

// fleet starts and stops machines, and remembers the answer to each launch.
type fleet struct {
	config   *Config
	timeline *timeline
	stock    *stock

	// machines are in order of creation. byID and stock.inUse always agree with them.
	machines []*Machine
	byID     map[string]*Machine
	launches map[string]*launch
	// serial numbers the machines, and image the releases that they start from.
	serial, image int
}

func (f *fleet) adopt(s state) {
	f.machines = s.Machines
	f.serial = s.Serial
	f.image = s.Image
	f.launches = s.Launches
	if f.launches == nil {
		f.launches = map[string]*launch{}
	}
	f.byID = map[string]*Machine{}
	f.stock.inUse = map[cloud.Choice]int{}
	for _, m := range s.Machines {
		f.byID[m.ID] = m
		f.stock.inUse[m.Choice]++
	}
}

// tokenLife is how long a launch token is remembered once its machines are gone.
const tokenLife = 6 * time.Hour

// launch is the answer given for a token, which is given again for as long as it is remembered.
type launch struct {
	At      time.Time    `json:"at"`
	Started []started    `json:"started,omitempty"`
	Refusal *cloud.Error `json:"refusal,omitempty"`
}

type started struct {
	ID string `json:"id"`
	cloud.Choice
}

func (f *fleet) instance(m *Machine) cloud.Instance {
	instance := m.Instance
	if instance.State == cloud.Starting && !f.config.Now().Before(m.Created.Add(f.config.Boot/3)) {
		instance.State = cloud.Running
	}
	return instance
}

func (f *fleet) launch(req cloud.LaunchRequest) *launch {
	now := f.config.Now()
	maps.DeleteFunc(f.launches, func(_ string, l *launch) bool {
		return now.Sub(l.At) > tokenLife && !slices.ContainsFunc(l.Started, func(s started) bool { return f.byID[s.ID] != nil })
	})
	answer := &launch{At: now}
	for range req.Count {
		choice, refusal := f.stock.choose(req.Choices, now)
		if refusal != nil {
			answer.Refusal = refusal
			break
		}
		m := f.start(Machine{
			Instance: cloud.Instance{Choice: choice, Pool: req.Pool.Name, Token: req.Token, Revision: f.revision(req.Pool.Class)},
			Labels:   maps.Clone(req.Labels), Taints: slices.Clone(req.Taints),
		}, now)
		answer.Started = append(answer.Started, started{m.ID, choice})
	}
	f.launches[req.Token] = answer
	f.timeline.revision++
	return answer
}

func (f *fleet) start(m Machine, now time.Time) *Machine {
	f.serial++
	f.timeline.revision++
	m.Host = fmt.Sprintf("%s-%05d", cmp.Or(f.config.Prefix, "sim"), f.serial)
	m.ID = fmt.Sprintf("sim:///%s/%s", m.Zone, m.Host)
	m.State = cloud.Starting
	m.Created = now
	f.machines = append(f.machines, &m)
	f.byID[m.ID] = &m
	f.stock.inUse[m.Choice]++
	return &m
}

func (f *fleet) stop(m *Machine) {
	now := f.config.Now()
	m.State = cloud.Stopping
	m.Ends = now.Add(f.config.Shutdown)
	f.timeline.revision++
	f.timeline.wakeAt(now)
}

// reap removes the machines whose time is up.
func (f *fleet) reap(now time.Time) {
	f.machines = slices.DeleteFunc(f.machines, func(m *Machine) bool {
		if m.Ends.IsZero() {
			return false
		}
		if now.Before(m.Ends) {
			f.timeline.wakeAt(m.Ends)
			return false
		}
		delete(f.byID, m.ID)
		f.stock.inUse[m.Choice]--
		f.timeline.revision++
		return true
	})
}

// members returns the machines that count towards a group's target.
func (f *fleet) members(g *group) []*Machine {
	var members []*Machine
	for _, m := range f.machines {
		if m.Group == g.Name && m.State != cloud.Stopping {
			members = append(members, m)
		}
	}
	return members
}

func (f *fleet) revision(class cloud.NodeClass) string {
	sum := fnv.New32a()
	sum.Write(class.Spec)
	return fmt.Sprintf("image-%d/%08x", f.image, sum.Sum32())
}
