package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
)

// UNBUILT
type clusterAPIOption struct{}

func (*clusterAPIOption) addFlags(*pflag.FlagSet) {}

func (*clusterAPIOption) open(context.Context, cloudEnv) (cloud.Provider, error) {
	return nil, errors.ErrUnsupported
}
