package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

// planOf spells the verified plan: what it buys, which nodes take pods, and why pods cannot run.
func planOf(t *testing.T, documents ...string) string {
	t.Helper()
	s, _ := snapshotOf(t, documents...)
	s.GrowOnly = true
	p := (&plantest.Fleet{Snapshot: s}).Plan(t)
	var words []string
	for _, l := range p.Launch {
		words = append(words, fmt.Sprintf("+%s:%d", l.InstanceType, len(l.Pods)))
	}
	for _, placed := range p.Place {
		words = append(words, placed.Node)
	}
	slices.Sort(words)
	for _, u := range p.Unschedulable {
		if u.Reason != model.VolumeUnavailable {
			t.Errorf("%s is refused as %s", u.Pod, u.Reason)
		}
		words = append(words, "("+strings.TrimPrefix(u.Detail, "needs a free volume, and a new machine would have none: ")+")")
	}
	return strings.Join(words, " ")
}

// podWith is a pod of one CPU. Meta and spec are further fields.
func podWith(name, meta, spec string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, %s}, spec: {containers: [{name: main, resources: {requests: {cpu: 1, memory: 0}}}], %s}}",
		name, meta, spec)
}

func TestPreemptionPolicy(t *testing.T) {
	class := func(name, fields string) string {
		return "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: " + name + "}, " + fields + "}"
	}
	full := []string{node("n1", "std-4", ""), class("filler", "value: -100"), class("polite", "value: 5, preemptionPolicy: Never")}
	for i := range 4 {
		full = append(full, podWith(fmt.Sprint("filler-", i), "", "nodeName: n1, priorityClassName: filler"))
	}
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"preempts":       {[]string{podWith("p", "", "")}, "n1"},
		"on the pod":     {[]string{podWith("p", "", "preemptionPolicy: Never")}, "+cpu-2:1"},
		"from its class": {[]string{podWith("p", "", "priorityClassName: polite")}, "+cpu-2:1"},
		"by default":     {[]string{podWith("p", "", ""), class("usual", "value: 1, globalDefault: true, preemptionPolicy: Never")}, "+cpu-2:1"},
	} {
		if got := planOf(t, slices.Concat(full, c.documents)...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func mounting(claims ...string) string {
	var volumes []string
	for i, claim := range claims {
		volumes = append(volumes, fmt.Sprintf("{name: v%d, persistentVolumeClaim: {claimName: %s}}", i, claim))
	}
	return "volumes: [" + strings.Join(volumes, ", ") + "]"
}

func claimSpec(class, mode string, size int, more string) string {
	return fmt.Sprintf("spec: {storageClassName: %s, accessModes: [%s], resources: {requests: {storage: %dGi}}, %s}", class, mode, size, more)
}

func claim(name, spec string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, " + spec + "}"
}

func storageClass(name, provisioner string) string {
	return "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + name + "}, volumeBindingMode: WaitForFirstConsumer, provisioner: " + provisioner + "}"
}

func TestAFreeVolumeServesOneClaim(t *testing.T) {
	// The place is the name of a node or of a zone.
	volume := func(name, place string, size int, more string) string {
		key := model.LabelHostname
		if strings.HasPrefix(place, "zone") {
			key = model.LabelZone
		}
		return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s, labels: {id: %[1]s}}, spec: {storageClassName: local, "+
			"accessModes: [ReadWriteOnce], capacity: {storage: %dGi}, nodeAffinity: {required: {nodeSelectorTerms: "+
			"[{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}}, %s}}", name, size, key, place, more)
	}
	local := func(size int, more string) string { return claimSpec("local", "ReadWriteOnce", size, more) }
	set := func(replicas int, spec string) string {
		return controller("StatefulSet", "db", "db", "", fmt.Sprintf("replicas: %d, volumeClaimTemplates: [{metadata: {name: data}, %s}]", replicas, spec))
	}
	d1 := volume("d1", "n1", 10, "")
	d2 := volume("d2", "n2", 10, "")
	large := volume("large", "n1", 20, "")
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"one on each node": {[]string{d1, d2, set(3, local(10, ""))}, "n1 n2 (other pods get d1, d2)"},
		"by size":          {[]string{d1, large, set(2, local(15, ""))}, "n1 (other pods get large)"},
		"by selector":      {[]string{d1, d2, set(2, local(10, "selector: {matchLabels: {id: d2}}"))}, "n2 (other pods get d2)"},
		"by volume mode":   {[]string{d1, volume("raw", "n2", 10, "volumeMode: Block"), set(2, local(10, "volumeMode: Block"))}, "n2 (other pods get raw)"},
		"its node is gone": {[]string{volume("lost", "n9", 10, ""), set(1, local(10, ""))}, "(no node that can use lost can take it with all its claims)"},
		"bought for in each zone": {
			[]string{volume("b", "zone-b", 10, ""), volume("c", "zone-c", 10, ""), set(4, local(10, ""))},
			"+cpu-2:1 +cpu-2:1 (other pods get b, c) (other pods get b, c)",
		},
		"the smallest that will do": {
			[]string{large, d1, claim("a", local(5, "")), claim("b", local(15, "")), podWith("a", "", mounting("a")), podWith("b", "", mounting("b"))}, "n1 n1",
		},
		"two claims of one pod": {
			[]string{d1, d2, claim("a", local(5, "")), claim("b", local(5, "")), podWith("p", "", mounting("a", "b"))},
			"(no node that can use d1, d2 can take it with all its claims)",
		},
		"two pods of one claim": {[]string{d1, claim("a", local(5, "")), podWith("p", "", mounting("a")), podWith("q", "", mounting("a"))}, "n1 n1"},
		"reserved": {
			[]string{d1, volume("kept", "n2", 10, "claimRef: {namespace: default, name: a}"), claim("a", local(5, "")), podWith("p", "", mounting("a"))}, "n2",
		},
	} {
		cluster := []string{node("n1", "std-4", ""), node("n2", "std-4", ""), storageClass("local", "kubernetes.io/no-provisioner")}
		if got := planOf(t, append(cluster, c.documents...)...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestReadWriteOncePod(t *testing.T) {
	const servesA = "(volume claim default/data is ReadWriteOncePod, and serves pod default/a)"
	user := func(name, meta, spec string) string { return podWith(name, meta, mounting("data")+", "+spec) }
	n1 := node("n1", "std-4", "")
	for name, c := range map[string]struct {
		mode      string
		documents []string
		want      string
	}{
		"a machine for one":   {"ReadWriteOncePod", []string{user("a", "", ""), user("b", "", ""), user("c", "", "")}, "+cpu-2:1 " + servesA + " " + servesA},
		"in use":              {"ReadWriteOncePod", []string{n1, user("a", "", "nodeName: n1"), user("b", "", "")}, servesA},
		"its user is ending":  {"ReadWriteOncePod", []string{n1, user("a", "deletionTimestamp: '2026-01-01T00:00:00Z'", "nodeName: n1"), user("b", "", "")}, "n1"},
		"the one that can":    {"ReadWriteOncePod", []string{user("0-first", "", "nodeSelector: {such: none}"), user("a", "", "")}, "+cpu-2:1 " + servesA},
		"another access mode": {"ReadWriteOnce", []string{n1, user("a", "", "nodeName: n1"), user("b", "", "")}, "n1"},
	} {
		storage := []string{storageClass("disk", "disk.example.com"), claim("data", claimSpec("disk", c.mode, 1, ""))}
		if got := planOf(t, append(storage, c.documents...)...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
