package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
)

// UNBUILT
type localOption struct{}

func (*localOption) addFlags(*pflag.FlagSet) {}

func (*localOption) open(context.Context, cloudEnv) (cloud.Provider, error) {
	return nil, errors.ErrUnsupported
}
