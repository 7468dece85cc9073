package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
)

// UNBUILT
type awsOption struct{}

func (*awsOption) addFlags(*pflag.FlagSet) {}

func (*awsOption) open(context.Context, cloudEnv) (cloud.Provider, error) {
	return nil, errors.ErrUnsupported
}
