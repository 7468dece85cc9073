package main

import (
	"os"
	"testing"

	"github.com/neap/neap/e2e/testbed"
)

// No test runs a trial, which takes half an hour.
func TestTheChartIsFoundFromThisModule(t *testing.T) {
	if _, err := os.Stat(testbed.Root("charts", "neap", "crds")); err != nil {
		t.Error(err)
	}
}
