package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"neap": func() { os.Exit(Main()) }})
}

func runScripts(t *testing.T, dir string) {
	t.Helper()
	examples, err := filepath.Abs("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", examples)
			// Under the race detector a process otherwise sleeps for a second as it exits.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is exec for a command that must end with a given status: "exits 3 neap plan ...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, want %s", status, args[0])
	}
}

func TestScripts(t *testing.T) { runScripts(t, "testdata/script") }

func TestExamples(t *testing.T) {
	pages := manual(t)
	dir := t.TempDir()
	for name, path := range map[string]string{"readme": "../../README.md", "examples": "../../examples/README.md"} {
		var script strings.Builder
		for _, command := range regexp.MustCompile(`(?m)^(?:go run \./cmd/)?(neap [^#\n]*)`).FindAllStringSubmatch(pages[path], -1) {
			line := strings.NewReplacer("examples/", "$EXAMPLES/", "dump.json", "$EXAMPLES/cluster/dump.yaml",
				"neap demo", "neap demo --duration=1s --listen=127.0.0.1:0").Replace(command[1])
			script.WriteString("exec " + line + "\nstdout .\n")
		}
		if script.Len() == 0 {
			t.Fatalf("%s has no commands", path)
		}
		if err := os.WriteFile(filepath.Join(dir, name+".txtar"), []byte(script.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	runScripts(t, dir)
}
