package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestMoney(t *testing.T) {
	for got, want := range map[string]string{hourly(0.0964): "$0.096", hourly(1234.5): "$1,234.500", monthly(1): "$730", monthly(2000): "$1,460,000"} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNamesCannotActOnATerminal(t *testing.T) {
	const name = "a\x1b[2J\nb"
	s := &model.Snapshot{Cluster: model.Cluster{Nodes: []*model.Node{{Name: name}}}}
	text := Plan(s, &model.Plan{Keep: []model.Keep{{Node: name}}}, Prices{}) + Why(model.Explanation{Subject: name})
	if strings.Count(text, "a\uFFFD[2J\uFFFDb") != 2 {
		t.Errorf("got %q", text)
	}
}

func TestALargeClusterIsSummedUp(t *testing.T) {
	s := &model.Snapshot{}
	plan := &model.Plan{}
	for i := range 1000 {
		node := &model.Node{Name: fmt.Sprint("n", i), Machine: model.Machine{Pool: "p", Price: 0.5}}
		s.Nodes = append(s.Nodes, node)
		if i < 100 {
			plan.Remove = append(plan.Remove, model.Removal{Node: node.Name, Reason: model.Empty})
		} else {
			plan.Keep = append(plan.Keep, model.Keep{Node: node.Name, Reason: model.Paused})
		}
	}
	text := Plan(s, plan, Prices{})
	if !strings.Contains(text, "and 60 more rows") || !strings.Contains(text, "900  $450.000  Paused") || strings.Count(text, "\n") > 60 {
		t.Error(text)
	}
}
