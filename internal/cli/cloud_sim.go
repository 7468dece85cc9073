package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
)

// UNBUILT
type simOption struct{}

func (*simOption) addFlags(*pflag.FlagSet) {}

func (*simOption) open(context.Context, cloudEnv) (cloud.Provider, error) {
	return nil, errors.ErrUnsupported
}
