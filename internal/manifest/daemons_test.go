package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestDaemonsThatAQuotaRefuses(t *testing.T) {
	quota := func(spec string) string {
		return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {" + spec + "}}"
	}
	dumped := func(used string) string {
		return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 1}}, status: {used: {cpu: " + used + "}}}"
	}
	forClass := func(operator string) string {
		return quota("hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: " + operator + ", values: [usual]}]}")
	}
	const (
		usualClass    = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 1, globalDefault: true}"
		defaultLimits = "{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 2}}]}}"
	)
	a := node("a", "std-4", "")
	b := node("b", "std-4", "")
	c := node("c", "std-4", "")
	running := pod("agent-x", "a", owner("DaemonSet", "agent"), "")
	// Each pod asks for half a CPU.
	for name, test := range map[string]struct {
		documents         []string
		overhead, running int
		refusal           string
	}{
		"room for one":                  {[]string{quota("hard: {cpu: 500m}")}, 1, 0, ""},
		"no room, and no nodes":         {[]string{quota("hard: {requests.cpu: 499m}")}, 0, 0, "too little requests.cpu"},
		"room for two of three nodes":   {[]string{quota("hard: {pods: 2}"), a, b, c}, 0, 2, "too little pods"},
		"room beyond the nodes":         {[]string{quota("hard: {count/pods: 3}"), a, b}, 1, 2, ""},
		"used up by its own pod":        {[]string{quota("hard: {cpu: 900m}"), a, running}, 0, 1, "too little cpu"},
		"used up by a Deployment":       {[]string{quota("hard: {cpu: 1}"), deployment("web", 2)}, 0, 0, "too little cpu"},
		"shared with another DaemonSet": {[]string{quota("hard: {cpu: 900m}"), controller("DaemonSet", "other", "other", "", "")}, 1, 0, "too little cpu"},
		"a dump counts a pod once":      {[]string{dumped("500m"), a, running}, 1, 1, ""},
		"a dump that lacks some pods":   {[]string{dumped("600m")}, 0, 0, "too little cpu"},
		"a limit that it lacks":         {[]string{quota("hard: {limits.cpu: 100}")}, 0, 0, "every container to set limits.cpu"},
		"a default limit that fits":     {[]string{quota("hard: {limits.cpu: 2}"), defaultLimits}, 1, 0, ""},
		"a default limit that does not": {[]string{quota("hard: {limits.cpu: 1}"), defaultLimits}, 0, 0, "too little limits.cpu"},
		"what it does not use":          {[]string{quota("hard: {requests.nvidia.com/gpu: 0, services: 0, requests.storage: 0}")}, 1, 0, ""},
		"another scope":                 {[]string{quota("hard: {pods: 0}, scopes: [BestEffort]")}, 1, 0, ""},
		"its scopes":                    {[]string{quota("hard: {pods: 0}, scopes: [NotBestEffort, NotTerminating]")}, 0, 0, "too little pods"},
		"its default priority class":    {[]string{forClass("In"), usualClass}, 0, 0, "too little pods"},
		"another priority class":        {[]string{forClass("NotIn"), usualClass}, 1, 0, ""},
		"another namespace":             {[]string{strings.Replace(quota("hard: {pods: 0}"), "name: q", "name: q, namespace: other", 1)}, 1, 0, ""},
	} {
		s, _ := snapshotOf(t, append(test.documents, controller("DaemonSet", "agent", "agent", "", ""))...)
		pods := 0
		for _, n := range s.Nodes {
			pods += len(n.Pods)
		}
		leftOut := fmt.Sprint(s.LeftOut)
		reported := strings.Contains(leftOut, string(model.DaemonOverQuota)) && strings.Contains(leftOut, test.refusal)
		if len(s.Daemons) != test.overhead || pods != test.running || reported != (test.refusal != "") {
			t.Errorf("%s: %d daemons, %d pods, and %s left out; want %d, %d and %q", name, len(s.Daemons), pods, leftOut, test.overhead, test.running, test.refusal)
		}
	}
}

func TestAWaitingDaemonStartsOnANodeWithNoStatusOnlyIfItsTypeHasRoom(t *testing.T) {
	const bare = "{apiVersion: v1, kind: Node, metadata: {name: a, labels: {node.kubernetes.io/instance-type: std-4, topology.kubernetes.io/zone: zone-a}}}"
	for cpu, waiting := range map[string]int{"1": 0, "100": 1} {
		tied := "{apiVersion: v1, kind: Pod, metadata: {name: agent-x, " + owner("DaemonSet", "agent") + "}, spec: {" +
			"containers: [{name: c, resources: {requests: {cpu: " + cpu + "}}}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
			"{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}}}}"
		s, _ := snapshotOf(t, bare, tied, controller("DaemonSet", "agent", "agent", "", ""))
		if n := s.Nodes[0]; len(n.WaitingDaemons) != waiting || len(n.Pods) != 1-waiting {
			t.Errorf("with %s CPUs: %d pods wait, and %d run", cpu, len(n.WaitingDaemons), len(n.Pods))
		}
	}
}
