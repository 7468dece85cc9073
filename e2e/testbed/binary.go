package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Root returns the path of a file or folder in the source tree.
func Root(elements ...string) string {
	return filepath.Join(append([]string{root()}, elements...)...)
}

// root asks the go command, because a build with -trimpath does not know where its source is.
// It names the module, as the benchmarks are one of their own.
var root = sync.OnceValue(func() string {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/neap/neap").Output()
	if err != nil {
		panic(fmt.Errorf("find the source tree: %w", err))
	}
	return strings.TrimSpace(string(dir))
})

var (
	buildDir string
	build    = sync.OnceValues(func() (string, error) {
		if path := os.Getenv("NEAP_BINARY"); path != "" {
			return path, nil
		}
		var err error
		buildDir, err = os.MkdirTemp("", "neap-binary-")
		if err != nil {
			return "", err
		}
		path := filepath.Join(buildDir, "neap")
		cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./cmd/neap")
		cmd.Dir = Root()
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build neap: %w\n%s", err, output)
		}
		return path, nil
	})
)

// Binary returns the path of neap, which the first call builds unless NEAP_BINARY names one.
func Binary() (string, error) { return build() }

// RemoveBinary deletes what Binary built. It is for the end of a run.
func RemoveBinary() {
	if buildDir != "" {
		os.RemoveAll(buildDir)
	}
}

// Run starts a program that is killed when the test ends.
func Run(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	p, err := Spawn(t.TempDir(), env, program, args...)
	Must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() || os.Getenv("NEAP_LOGS") != "" {
			t.Log(p.Tail(150))
		}
	})
	return p
}

// StartNeap starts the binary in the background.
func StartNeap(t testing.TB, args ...string) *Process {
	t.Helper()
	path, err := Binary()
	Must(t, err)
	return Run(t, nil, path, args...)
}

// Neap runs the binary to its end, and returns its standard output. It must exit with status 0.
func Neap(t testing.TB, args ...string) string {
	t.Helper()
	path, err := Binary()
	Must(t, err)
	output, err := Output("", path, args...)
	Must(t, err)
	return output
}
