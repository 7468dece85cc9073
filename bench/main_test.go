package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/catalog"
)

// onDemandCatalog writes the simulated catalog without its spot offerings. GPUs have so few spot
// markets that Neap pays more to spread over them than it saves on Karpenter, which does not spread.
func onDemandCatalog(t *testing.T) string {
	types := catalog.Simulated()
	for i := range types {
		types[i].Offerings = slices.DeleteFunc(types[i].Offerings, func(o cloud.Offering) bool { return o.CapacityType == cloud.Spot })
	}
	var csv bytes.Buffer
	path := filepath.Join(t.TempDir(), "on-demand.csv")
	if err := errors.Join(catalog.Write(&csv, types), os.WriteFile(path, csv.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBothPlannersPlaceEveryGeneratedWorkload(t *testing.T) {
	for _, kind := range []string{"mix", "services", "batch", "gpu"} {
		t.Run(kind, func(t *testing.T) {
			args := []string{"--generate", kind, "--pods", "200", "--caps", "64", "-o", "json"}
			if kind == "gpu" {
				args = append(args, "--catalog", onDemandCatalog(t))
			}
			var out bytes.Buffer
			if err := run(args, &out); err != nil {
				t.Fatal(err)
			}
			var r report
			if err := json.Unmarshal(out.Bytes(), &r); err != nil {
				t.Fatal(err)
			}
			if bound := r.Neap.LowerBound; r.Pods != 200 || bound <= 0 || r.Neap.Cost < bound-1e-6 || r.Karpenter.Cost < r.Neap.Cost-1e-6 {
				t.Errorf("want 0 < bound <= Neap <= Karpenter: %s", &out)
			}
		})
	}
}

func TestAnUnplacedPodVoidsTheRun(t *testing.T) {
	file := filepath.Join(t.TempDir(), "huge.yaml")
	pod := `{apiVersion: v1, kind: Pod, metadata: {name: huge}, spec: {containers: [{name: a, resources: {requests: {cpu: 9000}}}]}}`
	if err := os.WriteFile(file, []byte(pod), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := run([]string{"-f", file}, io.Discard); !errors.Is(err, errUnplaced) {
		t.Errorf("got %v", err)
	}
}
