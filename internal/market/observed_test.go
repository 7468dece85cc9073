package market

import (
	"maps"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestANodeTeachesAPluginsLimitButNotThatThereIsOne(t *testing.T) {
	slots := model.PluginSlots("disk")
	node := &model.Node{State: model.Ready, Machine: model.Machine{Pool: "a", Allocatable: model.Resources{slots: 25}}}
	seen := new(Observed).Learn([]*model.Node{node}).sample(&node.Machine)
	for _, test := range [][2]model.Resources{{{slots: 16}, {slots: 25}}, {{}, {}}} {
		if got := seen.correct(test[0]); !maps.Equal(got, test[1]) {
			t.Errorf("%v is corrected to %v", test[0], got)
		}
	}
}
