package verify

import (
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestAMachineOfUncertainZoneIsADomainOfTheSpreadOverAnotherKey(t *testing.T) {
	for name, test := range map[string]struct {
		want      Kind
		uncertain []string
	}{
		"it will have a zone": {Spread, []string{model.LabelZone}},
		"it will have none":   {"", nil},
	} {
		w := newWorld()
		w.spreadWeb(2)
		w.web.Spreads = append(w.web.Spreads, model.Spread{Selector: selecting("web"), TopologyKey: "rack", MaxSkew: 1})
		w.small.Labels["rack"] = "1"
		w.Launch[0].Alternatives = nil
		coming := &model.Node{Name: "coming", State: model.Upcoming, Machine: model.Machine{Labels: model.Labels{"rack": "2"}, Uncertain: test.uncertain}}
		w.Nodes = append(w.Nodes, coming)
		w.Keep = append(w.Keep, model.Keep{Node: coming.Name, Reason: model.NotReadyYet})
		if got := firstFault(w); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
