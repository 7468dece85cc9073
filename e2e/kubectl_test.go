//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/neap/neap/e2e/testbed"
)

func TestKubectlKnowsTheKinds(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, testbed.Options{}).Sim(testbed.SmallCatalog)
	for spec, refusal := range map[string]string{
		`{floors: [{nodes: 1, schedule: "0 9 * * MON-fri", duration: 1h}, {nodes: 1, schedule: "@daily", duration: 1h}]}`: "",
		`{floors: [{nodes: 1, schedule: "*/15 0-6,22 1 jan,7 ?", duration: 1h}]}`:                                         "",
		`{floors: [{nodes: 1, schedule: "0 25 * * *", duration: 1h}]}`:                                                    "must be five cron fields",
		`{floors: [{nodes: 1, schedule: "0 17-9 * * *", duration: 1h}]}`:                                                  "a range must run upwards",
		`{floors: [{nodes: 1, schedule: "0 9 * * fri-mon", duration: 1h}]}`:                                               "a range must run upwards",
		`{overrides: [{priceAdjustment: "-30%", requirements: [{key: a, operator: Exists}]}]}`:                            "",
		`{disruption: {budgets: [{nodes: 1, schedule: "every day", duration: 1h}]}}`:                                      "must be five cron fields",
		`{requirements: [{key: neap.dev/capacity-type, operator: In, values: [Spot]}]}`:                                   "a capacity type is on-demand, spot or reserved",
	} {
		_, err := s.Kubectl("{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: p}, spec: "+spec+"}", "apply", "--dry-run=server", "-f", "-")
		if (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%s gives %v", spec, err)
		}
	}

	s.Apply(eagerPool)
	s.Create(testbed.Deployment("web", 1, "1", "1Gi"))
	address := testbed.Address(t)
	s.Run("--listen", address, "--timer=missing=2s")
	s.WaitReady("web", 1)
	listed, err := s.Kubectl("", "get", "neappools,neapclaims,neapclasses", "-l", "neap.dev/pool=general", "-o", "name")
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal(strings.TrimSpace(listed), "nodeclaim.neap.dev/"+s.Claims()[0].Name))

	_, err = s.Kubectl("", "delete", "neappool", "general")
	testbed.Must(t, err)
	s.Create(testbed.Pod("late", "2", "1Gi"))
	for subject, want := range map[string]string{
		s.Nodes()[0].Name: "nodepool/general has been deleted, and its nodes go only once they are empty",
		"pod/late":        "It cannot run: pool general has been deleted",
	} {
		testbed.Eventually(t, "why tells of the deleted pool", func() error {
			binary, _ := testbed.Binary()
			answer, err := testbed.Output("", binary, "why", subject, "--server", address)
			if !strings.Contains(answer, want) {
				return fmt.Errorf("got %q, %w", answer, err)
			}
			return nil
		})
	}
}
