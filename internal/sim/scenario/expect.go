package scenario

import (
	"cmp"
	"errors"
	"fmt"
)

// Expect is what a run must achieve beyond the invariants. What is nil is not demanded.
type Expect struct {
	MaxCost *float64 `json:"maxCost"`
	// MaxOverBoundPercent caps how far the bill lies above its lower bound.
	MaxOverBoundPercent *float64  `json:"maxOverBoundPercent"`
	MaxWaitP50          *Duration `json:"maxWaitP50"`
	MaxWaitP99          *Duration `json:"maxWaitP99"`
	MinLaunched         *int      `json:"minLaunched"`
	MaxLaunched         *int      `json:"maxLaunched"`
	MaxEvictions        *int      `json:"maxEvictions"`
	MaxPendingAtEnd     *int      `json:"maxPendingAtEnd"`
	MaxNodesAtEnd       *int      `json:"maxNodesAtEnd"`
	// Trace is what must have happened. It shows that the run came to the situation which the scenario is about.
	Trace []Occurrence `json:"trace"`
}

// Occurrence is a line that the trace must have. It must have it at least once, so that a misspelt line cannot pass.
type Occurrence struct {
	Line Pattern `json:"line"`
	// Min is 1 if it is not set.
	Min *int `json:"min"`
	Max *int `json:"max"`
	// Before, if set, leaves out the lines from that time on.
	Before Duration `json:"before"`
}

// Least is how often the line must occur.
func (o Occurrence) Least() int { return *cmp.Or(o.Min, new(1)) }

func (o Occurrence) check() error {
	switch {
	case o.Line == "":
		return errors.New("line is required, such as ScaleDown Empty")
	case o.Least() < 1:
		return errors.New("min must be at least 1")
	case o.Max != nil && *o.Max < o.Least():
		return fmt.Errorf("max must be at least %d", o.Least())
	}
	return nil
}

func (e *Expect) check() error {
	for i, o := range e.Trace {
		if err := o.check(); err != nil {
			return fmt.Errorf("spec.expect.trace[%d]: %w", i, err)
		}
	}
	return nil
}
