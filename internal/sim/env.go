package sim

import (
	"crypto/sha256"
	"math/rand/v2"
	"time"

	"github.com/neap/neap/internal/sim/scenario"
)

// env is what every part of a run shares: time, the trace, chance and the faults in force.
type env struct {
	*clock
	*tracer
	scenario *scenario.Scenario
	// rng is the only source of chance, so the order of the draws is part of what a seed means.
	rng    *rand.Rand
	faults *faultSet
	// closed says that the run is over, and only suspended effects are being let finish.
	closed bool
}

func newEnv(s *scenario.Scenario, options Options) *env {
	c := &clock{now: epoch}
	t := &tracer{clock: c, hash: sha256.New(), out: options.Trace}
	rng := rand.New(rand.NewPCG(options.Seed, 0x6e656170))
	return &env{clock: c, tracer: t, scenario: s, rng: rng, faults: &faultSet{rng: rng, trace: t}}
}

func (e *env) upTo(d time.Duration) time.Duration { return time.Duration(e.rng.Int64N(int64(d) + 1)) }

// nomad reports whether the orchestrator is Nomad. Otherwise it is Kubernetes.
func (e *env) nomad() bool { return e.scenario.Orchestrator == scenario.Nomad }
