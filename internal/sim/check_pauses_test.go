package sim

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/savings"
	"github.com/neap/neap/internal/model"
)

func TestAPauseIsNotRest(t *testing.T) {
	for name, test := range map[string]struct {
		keptFor model.Reason
		account savings.Account
		soldOut bool
		paused  bool
	}{
		"no move is worth making":              {keptFor: model.NotWorthDisruption},
		"a removal was undone":                 {keptFor: model.RemovalUndone, paused: true},
		"the pool backs off":                   {keptFor: model.NotWorthDisruption, account: savings.Account{Until: epoch.Add(time.Hour)}, paused: true},
		"moves that saved have spent a ration": {keptFor: model.RationSpent, account: savings.Account{Misses: 1}},
		"moves that failed have spent it":      {keptFor: model.RationSpent, account: savings.Account{Misses: 2}, paused: true},
		"the replacement was sold out":         {keptFor: model.RemovalUndone, account: savings.Account{Until: epoch.Add(time.Hour)}, soldOut: true},
	} {
		pool := &v1alpha1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "main"}}
		check := &pauseCheck{
			cluster: &cluster{nodes: []*node{{name: "n", machine: &machine{pool: pool, move: "move"}}}},
			soldOut: map[string]bool{"move": test.soldOut}, latest: map[string]string{"main": "move"},
		}
		status := &engine.Status{
			At: epoch, Plan: &model.Plan{Keep: []model.Keep{{Node: "n", Reason: test.keptFor}}},
			Savings: map[string]savings.Account{"main": test.account},
		}
		if pauses := check.pauses(status); len(pauses) > 0 != test.paused {
			t.Errorf("%s: got the pauses %q", name, pauses)
		}
	}
}
