package nodegroup

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/neap/neap/cloud"
)

func TestTargetRules(t *testing.T) {
	g := cloud.Group{Name: "g", Min: 2, Target: 4, Max: 6}
	outcome := func(must bool, err error) string {
		_, refused := cloud.Definite(err)
		return map[[3]bool]string{{true}: "write", {}: "done", {false, true}: "conflict", {false, false, true}: "refused"}[[3]bool{must, errors.Is(err, cloud.ErrConflict), refused}]
	}
	got := []string{
		outcome(MustGrow(g, 4, 6)), outcome(MustGrow(g, 3, 4)), outcome(MustGrow(g, 3, 5)), outcome(MustGrow(g, 4, 7)), outcome(MustGrow(g, 4, 3)),
		outcome(MustCancel(g, 3, 4, 3)), outcome(MustCancel(g, 4, 5, 4)), outcome(MustCancel(g, 4, 4, 3)), outcome(MustCancel(g, 0, 4, 1)), outcome(MustCancel(g, 0, 4, 5)),
	}
	want := []string{"write", "done", "conflict", "refused", "refused", "write", "done", "conflict", "refused", "refused"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestParseOptions(t *testing.T) {
	options, warnings := ParseOptions(map[string]string{
		"ScaleDownUtilizationThreshold": " 0 ", "scaledownunreadytime": "5m", "ignoredaemonsetsutilization": "True",
		"scaledowngpuutilizationthreshold": "NaN", "scaledownunneededtime": "10", "other": "1",
	})
	want := cloud.GroupOptions{UtilizationThreshold: new(0.0), UnreadyTime: new(5 * time.Minute), IgnoreDaemonUtilization: true}
	if diff := cmp.Diff(want, options); diff != "" || len(warnings) != 3 {
		t.Errorf("%s\nwarnings: %q", diff, warnings)
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"a=b:NoSchedule", "a:NoExecute", "a=b", "1.5Gi", "1e999999999", "-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if taint, err := ParseTaint(text); err == nil {
			if again, err := ParseTaint(taint.ToString()); err != nil || again != taint {
				t.Errorf("%q does not survive being written and read", text)
			}
		}
		if amount, err := ParseAmount(text); err == nil && amount.Sign() < 0 {
			t.Errorf("%q is negative", text)
		}
	})
}
