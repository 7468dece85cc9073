package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/report"
)

// tokenVariable holds the token for --server. No flag takes one, as any user of a machine can read a command line.
const tokenVariable = "NEAP_TOKEN"

// serverFlag is --server, which takes the place of every other source.
type serverFlag struct {
	address, tokenFile string
	sources            *sourceFlags
}

func addServerFlag(cmd *cobra.Command, sources *sourceFlags) *serverFlag {
	s := &serverFlag{sources: sources}
	cmd.Flags().StringVar(&s.address, "server", "", "ask the running controller at this `URL`, such as http://127.0.0.1:8085")
	cmd.Flags().StringVar(&s.tokenFile, "token-file", "", "send --server the Kubernetes or Nomad token in this `file`, and not that of $"+tokenVariable)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if s.tokenFile != "" && s.address == "" {
			return errors.New("--token-file needs --server")
		}
		return nil
	}
	return s
}

// token is empty if the user has given none.
func (s *serverFlag) token() (string, error) {
	if s.tokenFile == "" {
		return strings.TrimSpace(os.Getenv(tokenVariable)), nil
	}
	content, err := os.ReadFile(s.tokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	token := strings.TrimSpace(string(content))
	if token == "" {
		return "", fmt.Errorf("--token-file: %s is empty", s.tokenFile)
	}
	return token, nil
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
	token, err := s.token()
	if err != nil {
		return nil, err
	}
	client := &http.Client{Timeout: 2 * time.Minute}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
		// The token goes only where the user has said.
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit))
	if err != nil {
		return nil, fmt.Errorf("--server: %w", err)
	}
	if response.StatusCode == http.StatusOK {
		return body, nil
	}
	err = fmt.Errorf("%s: %.500s", target.Host, report.Printable(cmp.Or(strings.TrimSpace(string(body)), response.Status)))
	if response.StatusCode == http.StatusUnauthorized {
		err = fmt.Errorf("%w; give the token with --token-file or $%s", err, tokenVariable)
	}
	return nil, err
}
