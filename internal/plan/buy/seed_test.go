package buy_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestTheSnapshotsSeedDecidesThePacking(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	for range 100 {
		s := plantest.SimpleScene()
		for i := range 40 {
			s.Want(fmt.Sprint("app", i), 1+r.IntN(3), 100+r.Int64N(3000)).Requests[model.Memory] = r.Int64N(12 * plantest.GiB)
		}
		first := fmt.Sprint(s.Plan(t).Launch)
		s.Seed++
		if fmt.Sprint(s.Plan(t).Launch) != first {
			return
		}
	}
	t.Error("another seed changed no plan")
}
