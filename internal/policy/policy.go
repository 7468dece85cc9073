// Package policy reads Nomad Autoscaler's cluster scaling policies, and turns their metrics into
// floors under the pools' sizes.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Policy is one scaling block of a cluster, with its defaults filled in.
type Policy struct {
	Name     string
	Min, Max int
	Target   Target
	Checks   []Check
	// EnabledByDefault says that the block has no enabled. Nomad Autoscaler does not run such a policy.
	EnabledByDefault bool
	// Notes say what in the policy has no effect, or not the one that its author may expect.
	Notes []string

	cooldown, cooldownUp, interval time.Duration
	schedule                       *schedule
}

// Target says which pool a policy is for, and how its nodes are removed.
type Target struct {
	// Plugin is the target block's label, such as "aws-asg".
	Plugin string
	// Pool names a NodePool outright. It is Neap's own key.
	Pool                        string
	Class, Datacenter, NodePool string
	// Group is the cloud's name for the group, and Region its region.
	Group, Region string
	// Project and Zone say where it is on Google, and Subscription and ResourceGroup on Azure.
	Project, Zone, Subscription, ResourceGroup string
	// DrainDeadline is 0 if the policy gives none.
	DrainDeadline           time.Duration
	IgnoreSystemJobs, Purge bool
	// Order is the node selector strategy.
	Order  string
	DryRun bool
}

// Check is one metric and what follows from it.
type Check struct {
	Name, Source, Query string

	// window is 0 for an instant query.
	window, offset time.Duration
	group          string
	// vital checks stop the whole policy when they fail.
	vital    bool
	schedule *schedule
	strategy strategy
	// allocated is the parsed query of a check on the Nomad source.
	allocated allocatedQuery
}

// The sources of metrics.
const (
	SourceNomad      = "nomad-apm"
	SourcePrometheus = "prometheus"
)

// Readable reports whether Neap can read the check's metric. One with a fixed value has no source.
func (c Check) Readable() bool {
	return c.Source == "" || c.Source == SourceNomad || c.Source == SourcePrometheus
}

// maxNodes bounds every count in a policy.
const maxNodes = 100_000

type scalingBlock struct {
	Enabled *bool  `hcl:"enabled"`
	Type    string `hcl:"type,optional"`
	Min     int    `hcl:"min,optional"`
	Max     int    `hcl:"max"`
	Policy  struct {
		Schedule *scheduleBlock `hcl:"schedule,block"`
		Checks   []checkBlock   `hcl:"check,block"`
		Target   *pluginBlock   `hcl:"target,block"`
		Cooldown string         `hcl:"cooldown,optional"`
		Up       string         `hcl:"cooldown_on_scale_up,optional"`
		Interval string         `hcl:"evaluation_interval,optional"`
		OnError  string         `hcl:"on_check_error,optional"`
	} `hcl:"policy,block"`
}

type checkBlock struct {
	Name     string         `hcl:"name,label"`
	Source   string         `hcl:"source,optional"`
	Query    string         `hcl:"query,optional"`
	Window   string         `hcl:"query_window,optional"`
	Offset   string         `hcl:"query_window_offset,optional"`
	Group    string         `hcl:"group,optional"`
	OnError  string         `hcl:"on_error,optional"`
	Schedule *scheduleBlock `hcl:"schedule,block"`
	Strategy pluginBlock    `hcl:"strategy,block"`
}

type pluginBlock struct {
	Name   string            `hcl:"name,label"`
	Config map[string]string `hcl:",remain"`
}

func (r *reader) policy(name string, block scalingBlock) *Policy {
	body := block.Policy
	p := &Policy{Name: name, Min: block.Min, Max: block.Max, EnabledByDefault: block.Enabled == nil}
	if block.Type != "" && block.Type != "cluster" {
		r.fail(fmt.Errorf("type is %q, not one of cluster, horizontal, vertical_cpu, vertical_mem", block.Type))
	}
	if p.Min < 0 || p.Max < p.Min || p.Max > maxNodes {
		r.fail(fmt.Errorf("min is %d and max %d; they must rise from 0 to at most %d", p.Min, p.Max, maxNodes))
	}
	p.cooldown = r.duration("cooldown", body.Cooldown, 5*time.Minute)
	p.cooldownUp = r.duration("cooldown_on_scale_up", body.Up, p.cooldown)
	p.interval = r.duration("evaluation_interval", body.Interval, 10*time.Second)
	p.schedule = r.schedule(body.Schedule)
	r.oneOf("on_check_error", body.OnError, "ignore", "fail")
	if body.Target != nil {
		p.Target = r.target(*body.Target)
	}
	for _, check := range body.Checks {
		check.OnError = cmp.Or(check.OnError, body.OnError)
		var inner reader
		p.Checks = append(p.Checks, inner.check(check))
		if inner.err != nil {
			r.fail(fmt.Errorf("check %q: %w", check.Name, inner.err))
		}
		for _, note := range inner.notes {
			r.note(fmt.Sprintf("check %q: %s", check.Name, note))
		}
	}
	p.Notes = r.notes
	return p
}

func (r *reader) target(block pluginBlock) Target {
	keys := settings{r, block.Config}
	t := Target{
		Plugin: block.Name, Pool: keys.take("pool"),
		Class: keys.take("node_class"), Datacenter: keys.take("datacenter"), NodePool: keys.take("node_pool"),
		Group:   cmp.Or(keys.take("aws_asg_name"), keys.take("mig_name"), keys.take("vm_scale_set"), keys.take("instance_group_id")),
		Region:  cmp.Or(keys.take("aws_region"), keys.take("region")),
		Project: keys.take("project"), Zone: keys.take("zone"),
		Subscription: keys.take("subscription_id"), ResourceGroup: keys.take("resource_group"),
		DrainDeadline:    r.duration("node_drain_deadline", keys.take("node_drain_deadline"), 0),
		IgnoreSystemJobs: keys.flag("node_drain_ignore_system_jobs"),
		Purge:            keys.flag("node_purge"),
		Order:            keys.take("node_selector_strategy"),
		DryRun:           keys.flag("dry-run"),
	}
	r.oneOf("node_selector_strategy", t.Order, "least_busy", "empty", "empty_ignore_system", "newest_create_index", "oldest_create_index")
	if len(keys.left) > 0 {
		r.note("these keys of the target have no effect: " + strings.Join(slices.Sorted(maps.Keys(keys.left)), ", "))
	}
	return t
}

func (r *reader) check(block checkBlock) Check {
	c := Check{
		Name: block.Name, Source: cmp.Or(block.Source, SourceNomad), Query: strings.TrimSpace(block.Query),
		offset: r.duration("query_window_offset", block.Offset, 0),
		group:  block.Group, vital: block.OnError == "fail",
		schedule: r.schedule(block.Schedule),
		strategy: r.strategy(block.Strategy),
	}
	r.oneOf("on_error", block.OnError, "ignore", "fail")
	if block.Window != "instant" {
		c.window = r.duration("query_window", block.Window, time.Minute)
	}
	if _, fixed := c.strategy.(fixedValue); fixed {
		c.Source = ""
		return c
	}
	switch {
	case c.Query == "":
		r.fail(errors.New("it has no query"))
	case c.Source == SourceNomad:
		c.allocated = r.allocatedQuery(c.Query)
	case c.Source != SourcePrometheus:
		r.note(fmt.Sprintf("the source %q is not supported: use %s or %s", c.Source, SourceNomad, SourcePrometheus))
	}
	if t, ok := c.strategy.(threshold); ok && t.trigger > 1 && (c.Source == SourceNomad || c.window == 0) {
		r.note("its query gives one sample, so it never acts unless within_bounds_trigger is 1")
	}
	return c
}
