package cli

import (
	"flag"
	"testing"
	"time"

	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/verify"
)

var (
	scanDump    = flag.String("dump", "", "the cluster that BenchmarkScan scans")
	scanCatalog = flag.String("catalog", "", "its catalog CSV")
)

// BenchmarkScan is a controller's first scan of a dump, planned and verified. No timer runs, and no refusal is remembered.
func BenchmarkScan(b *testing.B) {
	if *scanDump == "" {
		b.Skip("give -dump and -catalog")
	}
	types, err := readCatalog(*scanCatalog)
	if err != nil {
		b.Fatal(err)
	}
	input, err := manifest.Read([]string{*scanDump}, nil)
	if err != nil {
		b.Fatal(err)
	}
	s, err := input.Snapshot(types, time.Now())
	if err != nil {
		b.Fatal(err)
	}
	s.Destination = false
	s.Unbounded = true
	s.Now = s.Now.Add(time.Hour)
	for b.Loop() {
		p := plan.Make(s)
		if err := verify.Plan(s, p); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(len(p.Remove)), "removals")
	}
}
