package cli

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/report"
)

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why node/NAME | pod/NAMESPACE/NAME | KIND/NAMESPACE/NAME | alloc/ID | job/NAME",
		Short: "Explain why a node stays or a pod waits",
		Long: `Why lists all that keeps a node, with what it costs and what would free it. For a pod it tells
what is coming for it, or why each pool was ruled out.

It takes the inputs of plan, or asks the running controller, which also knows its timers and back-offs.`,
		Example: `  neap why node/worker-3 -f dump.yaml --catalog prices.csv
  neap why pod/shop/web-0 --kubeconfig ~/.kube/config
  neap why node/worker-3 --server http://127.0.0.1:8085`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("why takes one subject, such as node/NAME or pod/NAMESPACE/NAME; got %d", len(args))
			}
			return nil
		},
	}
	sources := addSourceFlags(cmd)
	output := addOutputFlag(cmd, "text", "json", "yaml")
	server := addServerFlag(cmd, sources)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		subject := args[0]
		var answer model.Explanation
		var err error
		if server.address != "" {
			answer, err = server.why(cmd, subject)
		} else {
			answer, err = sources.why(cmd, subject)
		}
		if err != nil {
			return err
		}
		return output.print(cmd.OutOrStdout(), answer, func() string { return report.Why(answer) })
	}
	return cmd
}

func (f *sourceFlags) why(cmd *cobra.Command, subject string) (model.Explanation, error) {
	source, err := f.read(cmd)
	if err != nil {
		return model.Explanation{}, err
	}
	snap, outcome, err := source.plan(cmd.ErrOrStderr())
	if err != nil {
		return model.Explanation{}, err
	}
	fmt.Fprint(cmd.ErrOrStderr(), source.prices.Text(model.Cost{}))
	subject, err = snap.Resolve(subject)
	if err != nil {
		return model.Explanation{}, err
	}
	if node, ok := strings.CutPrefix(subject, "node/"); ok {
		return outcome.WhyNode(node)
	}
	return outcome.WhyPod(strings.TrimPrefix(subject, "pod/"))
}

func (s *serverFlag) why(cmd *cobra.Command, subject string) (answer model.Explanation, err error) {
	body, err := s.get(cmd.Context(), "api/why", url.Values{"subject": {subject}}, 16<<20)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(body, &answer); err != nil || answer.Subject == "" {
		return answer, fmt.Errorf("--server: what answers at %s is not Neap", s.address)
	}
	return answer, nil
}
