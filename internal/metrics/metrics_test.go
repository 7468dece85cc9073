package metrics

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/model"
)

func scrape(state State) string {
	m := New("v1", state)
	m.Event(effect.Event{Kind: effect.ScaleDown, Object: "node/secret-node", Pool: "general", Reason: model.Empty})
	m.Effect("cloud.launch", time.Second, errors.New("sold out"))
	reply := httptest.NewRecorder()
	m.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func busy() (*engine.Status, *model.Snapshot) {
	pod := &model.Pod{Name: "default/secret-pod", Shape: &model.Shape{Requests: model.Resources{model.CPU: 500}}}
	node := &model.Node{Name: "secret-node", State: model.Ready, Pods: []*model.Pod{pod}, Machine: model.Machine{
		Pool: "general", Group: "workers", CapacityType: model.Spot, Price: 0.25, Allocatable: model.Resources{model.CPU: 2000},
	}}
	return &engine.Status{
			Nodes: []*model.Node{node, node}, Pending: []*model.Pod{pod},
			Groups:  []*model.Group{{Name: "workers", Max: 9}, {Name: "secret-idea", State: model.GroupTheoretical}},
			Pools:   map[string]v1alpha1.NodePoolStatus{"general": {Conditions: []metav1.Condition{{Type: "Ready", Status: "False"}}}},
			Claims:  map[v1alpha1.Phase]int{v1alpha1.Ready: 2},
			Savings: map[string]savings.Account{"general": {Planned: 2, Realised: 1.5}},
			Avoided: []model.Key{{Group: "workers"}},
			Plan:    &model.Plan{Keep: []model.Keep{{Node: "secret-node", Reason: model.BlockedByPod}}},

			Unschedulable: []model.Unschedulable{{Pod: pod.Name, Reason: model.LimitReached}},
		},
		&model.Snapshot{Supply: model.Supply{Pools: []*model.Pool{{Name: "general", Limits: model.Limits{Resources: model.Resources{model.CPU: 8000}}}}}}
}

func TestValues(t *testing.T) {
	page := scrape(busy)
	for _, line := range []string{
		`neap_leader 1`,
		`neap_nodes{capacity_type="spot",pool="general",state="Ready"} 2`,
		`neap_hourly_cost{pool="general"} 0.5`,
		`neap_moves_planned_hourly_saving{pool="general"} 2`,
		`neap_moves_realised_hourly_saving{pool="general"} 1.5`,
		`neap_pool_requested{pool="general",resource="cpu"} 1`,
		`neap_pool_limit{pool="general",resource="cpu"} 8`,
		`neap_pool_condition{condition="Ready",pool="general"} 0`,
		`neap_group_backed_off{group="workers"} 1`,
		`neap_events_total{kind="ScaleDown",pool="general",reason="Empty"} 1`,
		`neap_effect_errors_total{effect="cloud.launch"} 1`,
	} {
		if !strings.Contains(page, line+"\n") {
			t.Errorf("missing %s", line)
		}
	}
	if strings.Contains(page, "secret") {
		t.Errorf("a label has no bound:\n%s", page)
	}
}

func TestAStandbyReportsNoFleet(t *testing.T) {
	page := scrape(func() (*engine.Status, *model.Snapshot) { return nil, nil })
	if !strings.Contains(page, "neap_leader 0\n") || strings.Contains(page, "neap_last_tick") {
		t.Error(page)
	}
}

func TestAlertsDashboardAndManualAgreeWithTheCode(t *testing.T) {
	page := scrape(busy)
	var text []byte
	for _, path := range []string{"deploy/monitoring/alerts.yaml", "deploy/monitoring/grafana.json", "docs/operations.md"} {
		var err error
		text, err = os.ReadFile("../../" + path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`neap_[a-z_]+`).FindAllString(string(text), -1) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(page) {
				t.Errorf("%s names %s, which is not exported", path, name)
			}
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (neap_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(string(text), "`"+match[1]+"`") {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
}
