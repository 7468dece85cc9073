package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"
)

// nomadRunFlags are the flags of `neap run` that only Nomad reads, --nomad aside. UNBUILT
type nomadRunFlags struct{}

func (*nomadRunFlags) addFlags(*pflag.FlagSet) {}

func (*nomadRunFlags) connect(_ context.Context, _ string, _ orchestratorEnv) (*orchestrator, error) {
	return nil, errors.ErrUnsupported
}
