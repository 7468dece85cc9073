package aws

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"
)

type stubGroup struct {
	name              string
	min, max, desired int
	zones             []string
	tags              map[string]string
	// launch is the XML that says what it launches, and more is any other.
	launch, more string
	// failure, if set, is why it delivers nothing.
	failure    string
	activities []string
}

func (s *stub) addGroup(g stubGroup) *stubGroup {
	tags := map[string]string{autoscalerTagPrefix + "enabled": "true", autoscalerTagPrefix + "prod": "owned"}
	maps.Copy(tags, g.tags)
	maps.DeleteFunc(tags, func(_, value string) bool { return value == "-" })
	g.launch = cmp.Or(g.launch, tag("LaunchTemplate", tag("LaunchTemplateId", "lt-1")))
	g.max = cmp.Or(g.max, 100)
	g.tags = tags
	if g.zones == nil {
		g.zones = []string{zoneA}
	}
	s.do(func() {
		s.groups = append(s.groups, &g)
		s.fill(&g)
	})
	return &g
}

func (s *stub) inService(g *stubGroup) []*stubInstance {
	return slices.DeleteFunc(slices.Clone(s.instances), func(i *stubInstance) bool {
		return i.tags[tagGroup] != g.name || i.lifecycle != "InService" && i.lifecycle != "Pending"
	})
}

func (s *stub) deliver(g *stubGroup, lifecycle string) {
	s.start("m5.large", g.zones[0], map[string]string{tagGroup: g.name}).lifecycle = lifecycle
}

// fill brings a group to its desired size. Like the default policy, it scales in the oldest that is not protected.
func (s *stub) fill(g *stubGroup) {
	for len(s.inService(g)) < g.desired {
		activity := tag("Description", "Launching a new EC2 instance") + tag("StartTime", time.Now().UTC().Format(time.RFC3339Nano))
		if g.failure != "" {
			g.activities = slices.Insert(g.activities, 0, activity+tag("StatusCode", "Failed")+tag("StatusMessage", g.failure))
			return
		}
		s.deliver(g, "InService")
	}
	for _, i := range s.inService(g) {
		if len(s.inService(g)) > g.desired && !i.protected && i.lifecycle == "InService" {
			i.lifecycle = "Terminating"
			i.state = "terminated"
		}
	}
}

func (s *stub) autoscaling(action string, form url.Values) (reply, code string) {
	var g *stubGroup
	for _, candidate := range s.groups {
		if i := s.instance(form.Get("InstanceId")); candidate.name == form.Get("AutoScalingGroupName") || i != nil && i.tags[tagGroup] == candidate.name {
			g = candidate
		}
	}
	switch action {
	case "DescribeAutoScalingGroups":
		var items []string
		names := values(form, "AutoScalingGroupNames.member", "")
		for _, g := range s.groups {
			if (names == nil || slices.Contains(names, g.name)) && matches(form, "Filters.member", "Values.member", g.tags, nil) {
				items = append(items, s.describeGroup(g))
			}
		}
		some, next := page(form.Get("NextToken"), items)
		return tag("AutoScalingGroups", each("member", some...)) + tag("NextToken", next), ""
	case "DescribeLaunchConfigurations":
		return tag("LaunchConfigurations", tag("member", tag("InstanceType", "m5.large")+tag("SpotPrice", "0.1"))), ""
	case "DescribeScalingActivities":
		some, next := page(form.Get("NextToken"), g.activities)
		return tag("Activities", each("member", some...)) + tag("NextToken", next), ""
	case "SetDesiredCapacity":
		desired, _ := strconv.Atoi(form.Get("DesiredCapacity"))
		if desired < g.min || desired > g.max {
			return "", "ValidationError"
		}
		g.desired = desired
	case "SetInstanceProtection":
		ids := values(form, "InstanceIds.member", "")
		for _, id := range ids {
			if len(ids) > 50 || s.instance(id).lifecycle != "InService" {
				return "", "ValidationError"
			}
			s.instance(id).protected = form.Get("ProtectedFromScaleIn") == "true"
		}
		return "", ""
	case "TerminateInstanceInAutoScalingGroup":
		if form.Get("ShouldDecrementDesiredCapacity") == "true" {
			if g.desired == g.min {
				return "", "ValidationError"
			}
			g.desired--
		}
		// A lifecycle hook keeps it running, and a second call would lower the size again.
		s.instance(form.Get("InstanceId")).lifecycle = "Terminating:Wait"
	default:
		s.t.Errorf("unexpected call to Auto Scaling: %s", action)
		return "", "InvalidAction"
	}
	s.fill(g)
	return "", ""
}

func (s *stub) describeGroup(g *stubGroup) string {
	var members, tags []string
	for _, i := range s.instances {
		if i.tags[tagGroup] == g.name && i.state != "terminated" {
			members = append(members, tag("InstanceId", i.id)+tag("AvailabilityZone", i.zone)+tag("LifecycleState", i.lifecycle)+tag("ProtectedFromScaleIn", i.protected))
		}
	}
	for key, value := range g.tags {
		tags = append(tags, tag("Key", key)+tag("Value", value))
	}
	return tag("AutoScalingGroupName", g.name) + tag("MinSize", g.min) + tag("MaxSize", g.max) + tag("DesiredCapacity", g.desired) +
		tag("AvailabilityZones", each("member", g.zones...)) + tag("Instances", each("member", members...)) + tag("Tags", each("member", tags...)) + g.launch + g.more
}
