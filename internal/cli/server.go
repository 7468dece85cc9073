package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/report"
)

// serverFlag is --server, which takes the place of every other source.
type serverFlag struct {
	address string
	sources *sourceFlags
}

func addServerFlag(cmd *cobra.Command, sources *sourceFlags) *serverFlag {
	s := &serverFlag{sources: sources}
	cmd.Flags().StringVar(&s.address, "server", "", "ask the running controller at this `URL`, such as http://127.0.0.1:8085")
	return s
}

func (s *serverFlag) get(ctx context.Context, path string, query url.Values, limit int64) ([]byte, error) {
	if flag := s.sources.given(""); flag != "" {
		return nil, fmt.Errorf("the controller has its own inputs, so --%s cannot go with --server", flag)
	}
	if !strings.Contains(s.address, "://") {
		s.address = "http://" + s.address
	}
	target, err := url.Parse(s.address)
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	target = target.JoinPath(path)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	response, err := (&http.Client{Timeout: 2 * time.Minute}).Do(request)
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit))
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %.500s", target.Host, report.Printable(cmp.Or(strings.TrimSpace(string(body)), response.Status)))
	}
	return body, nil
}
