//go:build e2e

// Package e2e runs the built binary against real servers. `make e2e` installs them.
package e2e

import (
	"os"
	"testing"

	"github.com/neap/neap/e2e/testbed"
)

func TestMain(m *testing.M) {
	status := m.Run()
	testbed.RemoveBinary()
	os.Exit(status)
}
