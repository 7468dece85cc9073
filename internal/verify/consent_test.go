package verify

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

// carefulWorld is the sound plan in a pool that has opted into nothing.
func carefulWorld() *world {
	w := newWorld()
	w.pool.ArchOnRequest = true
	w.pool.SpotOnRequest = true
	w.pool.KeepsSoftRules = true
	w.pool.KeepsApart = true
	w.pool.MarketPercent = 15
	return w
}

func (w *world) buySpot() {
	w.small.CapacityType = model.Spot
	w.Launch[0].Key = w.small.Key()
}

// addSpotNodes adds nodes in markets of their own, which cost nothing, so that the launch is the whole bill.
func (w *world) addSpotNodes(count int) {
	for i := range count {
		n := &model.Node{Machine: machine(fmt.Sprint("other", i), "a", 0), Name: fmt.Sprint("spot", i), State: model.Ready}
		n.CapacityType = model.Spot
		w.Nodes = append(w.Nodes, n)
		w.Keep = append(w.Keep, model.Keep{Node: n.Name, Reason: model.Paused})
	}
}

func (w *world) warn(reason model.Reason, object string) {
	w.Warnings = append(w.Warnings, model.Warning{Reason: reason, Object: object})
}

func liking(key, value string) []model.Preference {
	return []model.Preference{{Weight: 1, Selector: model.Selector{{Key: key, Operator: model.In, Values: []string{value}}}}}
}

func softRule(app, key string) []model.PodRule {
	return []model.PodRule{{Selector: selecting(app), TopologyKey: key, Soft: true}}
}

// Each fault is planted, and then excused, so that neither a check nor its exception can be lost unseen.
func TestPlantedFaultsOfConsent(t *testing.T) {
	anyArch := on(model.LabelArch, model.NotIn, "s390x")
	ignore := func(w *world) { w.pool.KeepsSoftRules = false }
	allow := func(w *world) { w.pool.KeepsApart = false }
	for _, test := range []struct {
		name          string
		want          Kind
		plant, excuse func(w *world)
	}{
		{"arm64 is bought", Consent,
			func(w *world) { w.small.Labels[model.LabelArch] = "arm64" },
			func(w *world) { w.web.NodeRules = anyArch }},
		{"arm64 is an alternative", Alternative,
			func(w *world) { w.large.Labels[model.LabelArch] = "arm64" },
			func(w *world) { w.pool.ArchOnRequest = false }},
		{"a pod is moved off arm64", Consent,
			func(w *world) {
				w.goes.Labels[model.LabelArch] = "arm64"
				w.stays.Labels[model.LabelArch] = "amd64"
			},
			func(w *world) { w.api.NodeRules = anyArch }},
		{"a pod is moved into a pool that has only arm64", Consent,
			func(w *world) {
				w.pool.ArchOnRequest = false
				w.pool.KeepsArch = true
				w.goes.Labels[model.LabelArch] = "amd64"
				w.stays.Labels[model.LabelArch] = "arm64"
			},
			func(w *world) { w.pool.KeepsArch = false }},
		{"arm64 is bought for a pod that shuns it", Consent,
			func(w *world) {
				w.pool.KeepsSoftRules = false
				w.small.Labels[model.LabelArch] = "arm64"
				shunsArm := model.Selector{{Key: "beta.kubernetes.io/arch", Operator: model.NotIn, Values: []string{"arm64"}}}
				w.web.NodeRules = []model.NodeRule{{Terms: []model.Selector{shunsArm}}}
			},
			func(w *world) { w.web.NodeRules = anyArch }},
		{"spot is bought", Consent,
			(*world).buySpot,
			func(w *world) { w.pool.SpotOnRequest = false }},
		{"a pod is moved to spot", Consent,
			func(w *world) { w.stays.CapacityType = model.Spot },
			func(w *world) { w.goes.CapacityType = model.Spot }},
		{"bare metal is bought", Resort,
			func(w *world) { w.small.Resort = model.Metal },
			func(w *world) { w.large.Resort = model.Metal }},
		{"an accelerator is an alternative", Resort,
			func(w *world) { w.large.Resort = model.Accelerated },
			func(w *world) { w.Launch[0].Alternatives = nil }},
		{"a burstable type is bought", Resort,
			func(w *world) { w.small.Burstable = true },
			func(w *world) { w.web.NodeRules = on(model.LabelInstanceType, model.In, "small", "large") }},
		{"a purchase leaves out stand-ins", Resources,
			func(w *world) { w.web.Assumed = model.Resources{model.CPU: 100} },
			func(w *world) { w.web.Requests[model.CPU] = 900 }},
		{"a move leaves out stand-ins", Resources,
			func(w *world) { w.db.Assumed = model.Resources{model.CPU: 2001} },
			func(w *world) { w.db.Assumed[model.CPU] = 2000 }},
		{"a preference is relaxed in silence", SoftRule,
			func(w *world) { w.web.Preferences = liking(model.LabelZone, "a") },
			func(w *world) {
				w.web.Owner = "deployment/ns/web"
				w.warn(model.SoftRuleRelaxed, w.web.Owner)
			}},
		{"an alternative goes against a preference", Alternative,
			func(w *world) { w.web.Preferences = liking(model.LabelInstanceType, "small") }, ignore},
		{"a move goes against a preference", SoftRule,
			func(w *world) { w.api.Preferences = liking(model.LabelHostname, "goes") }, ignore},
		{"a hard lifetime does so before its grace is over", SoftRule,
			func(w *world) {
				w.api.Preferences = liking(model.LabelHostname, "goes")
				w.pool.Disruption.TerminationGracePeriod = new(time.Hour)
				w.goes.Due = model.Expired
				w.goes.DueSince = now.Add(-time.Minute)
				w.Remove[0].Reason = model.Expired
			},
			func(w *world) { w.goes.DueSince = now.Add(-time.Hour) }},
		{"a move goes against a memory limit", SoftRule,
			func(w *world) {
				w.api.MemoryLimit = 2
				w.goes.Allocatable[model.Memory] = 2
			},
			func(w *world) { w.api.MemoryLimit = 3 }},
		{"a move goes against the pod's anti-affinity", SoftRule,
			func(w *world) { w.api.AntiAffinity = softRule("db", model.LabelHostname) }, ignore},
		{"a move goes against its new neighbour's", SoftRule,
			func(w *world) { w.db.AntiAffinity = softRule("api", model.LabelHostname) }, ignore},
		{"a move parts a pod from one that it likes", SoftRule,
			func(w *world) {
				w.web.Affinity = softRule("api", model.LabelZone)
				w.goes.Labels[model.LabelZone] = "b"
			}, ignore},
		{"a move worsens a spread", SoftRule,
			func(w *world) {
				w.db.Labels["app"] = "api"
				w.api.Spreads = []model.Spread{{Selector: selecting("api"), TopologyKey: model.LabelHostname, MaxSkew: 1, Soft: true}}
			},
			func(w *world) { w.api.Spreads[0].MaxSkew = 2 }},
		{"a workload is gathered on one node", Gathering,
			func(w *world) {
				w.api.Owner = "deployment/ns/api"
				w.db.Owner = w.api.Owner
			}, allow},
		{"a workload is gathered in one zone", Gathering,
			func(w *world) {
				w.api.Owner = "deployment/ns/api"
				w.db.Owner = w.api.Owner
				w.Nodes = append(w.Nodes, &model.Node{
					Machine: machine("free", "b", 0), Name: "third", State: model.Ready, Pods: []*model.Pod{{Name: "ns/db-2", Shape: w.db, Ready: true}},
				})
				w.Keep = append(w.Keep, model.Keep{Node: "third", Reason: model.Paused})
				w.stays.Labels[model.LabelZone] = "b"
			}, allow},
		{"one market has the whole spot bill", Concentration,
			func(w *world) {
				w.pool.SpotOnRequest = false
				w.buySpot()
				w.addSpotNodes(model.SpreadSpotFrom - 1)
			},
			func(w *world) { w.warn(model.SpotConcentrated, "nodepool/general") }},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := carefulWorld()
			test.plant(w)
			var fault *Fault
			if err := Plan(w.Snapshot, w.Plan); !errors.As(err, &fault) || fault.Kind != test.want {
				t.Errorf("got %v, want a fault of kind %s", err, test.want)
			}
			test.excuse(w)
			if err := Plan(w.Snapshot, w.Plan); err != nil {
				t.Errorf("once excused: %v", err)
			}
		})
	}
}
