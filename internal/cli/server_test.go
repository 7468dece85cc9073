package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheTokenThatGoesToTheServer(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/moved/") {
			http.Redirect(w, r, "/", http.StatusFound)
			return
		}
		http.Error(w, "got <"+r.Header.Get("Authorization")+">", http.StatusForbidden)
	}))
	defer echo.Close()
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("from-file\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NOMAD_TOKEN", "not-for-neap")
	for _, test := range []struct{ env, args, want string }{
		{"", "snapshot --server " + echo.URL, "got <>"},
		{"from-env", "snapshot --server " + echo.URL, "got <Bearer from-env>"},
		{"from-env", "why node/a --token-file " + file + " --server " + echo.URL, "got <Bearer from-file>"},
		{"from-env", "snapshot --server " + echo.URL + "/moved", "Found"},
		{"", "snapshot --token-file " + os.DevNull + " --server " + echo.URL, "is empty"},
		{"", "snapshot --token-file " + file, "needs --server"},
	} {
		t.Setenv(tokenVariable, test.env)
		root := newRootCommand()
		root.SetArgs(strings.Fields(test.args))
		root.SetErr(io.Discard)
		if got := fmt.Sprint(root.ExecuteContext(t.Context())); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.args, got, test.want)
		}
	}
}
