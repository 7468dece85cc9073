package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
)

// UNBUILT
type externalGRPCOption struct{}

func (*externalGRPCOption) addFlags(*pflag.FlagSet) {}

func (*externalGRPCOption) open(context.Context, cloudEnv) (cloud.Provider, error) {
	return nil, errors.ErrUnsupported
}
