package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

// unmet lists the expectations that the run's figures break.
func (r *Result) unmet(expect scenario.Expect) []string {
	seconds := func(s float64) scenario.Duration {
		return scenario.Duration(math.Round(s*1000)) * scenario.Duration(time.Millisecond)
	}
	unmet := slices.Concat([]string{},
		above("maxCost", r.Cost, expect.MaxCost),
		above("maxOverBoundPercent", math.Round(r.OverBoundPercent()*100)/100, expect.MaxOverBoundPercent),
		above("maxWaitP50", seconds(r.WaitP50), expect.MaxWaitP50),
		above("maxWaitP99", seconds(r.WaitP99), expect.MaxWaitP99),
		above("maxLaunched", r.Launched, expect.MaxLaunched),
		above("maxEvictions", r.Evictions, expect.MaxEvictions),
		above("maxPendingAtEnd", r.PendingAtEnd, expect.MaxPendingAtEnd),
		above("maxNodesAtEnd", r.NodesAtEnd, expect.MaxNodesAtEnd),
	)
	if least := expect.MinLaunched; least != nil && r.Launched < *least {
		unmet = append(unmet, fmt.Sprintf("minLaunched is %d, but the run had %d", *least, r.Launched))
	}
	return append([]string{}, unmet...)
}

func above[T cmp.Ordered](name string, got T, most *T) []string {
	if most == nil || got <= *most {
		return nil
	}
	return []string{fmt.Sprintf("%s is %v, but the run had %v", name, *most, got)}
}
