package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/cloudtest"
	"github.com/neap/neap/internal/expect"
)

// standIn takes the place of nomad. Like it, it starts a task that does not die with it.
const standIn = "#!/bin/sh\nsleep 60 &\necho $! > \"$HOME/task\"\nwait\n"

func testConfig(t *testing.T) Config {
	dir, err := os.MkdirTemp("/tmp", "neap-")
	expect.Must(t, err)
	config := Config{Dir: dir, Program: filepath.Join(dir, "stand-in.sh"), Server: "127.0.0.1:1", MaxClients: 3}
	expect.Must(t, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(config.Program, []byte(standIn), 0o755)))
	t.Cleanup(func() {
		p := open(t, config)
		instances, _ := p.Instances(context.Background())
		for _, instance := range instances {
			expect.Must(t, p.Terminate(context.Background(), instance.ID))
		}
		expect.Must(t, os.RemoveAll(dir))
	})
	return config
}

func open(t *testing.T, config Config) *Provider {
	p, err := New(config)
	expect.Must(t, err)
	return p
}

func request(token string, count int) cloud.LaunchRequest {
	return cloud.LaunchRequest{Token: token, Count: count, Choices: []cloud.Choice{{MachineType: "local-2", Zone: "local", CapacityType: cloud.OnDemand}}}
}

func TestConformance(t *testing.T) {
	cloudtest.Run(t, cloudtest.Config{New: func(t *testing.T) cloud.Provider { return open(t, testConfig(t)) }})
}

func TestReplicasShareALaunch(t *testing.T) {
	config := testConfig(t)
	var replicas sync.WaitGroup
	for range 3 {
		p := open(t, config)
		replicas.Go(func() {
			if started, err := p.Launch(t.Context(), request("one", 2)); err != nil || len(started) != 2 {
				t.Errorf("started %v: %v", started, err)
			}
		})
	}
	replicas.Wait()
	p := open(t, config)
	running, err := p.Instances(t.Context())
	if err != nil || len(running) != 2 {
		t.Fatalf("%v run: %v", running, err)
	}

	expect.Must(t, p.Terminate(t.Context(), running[0].ID))
	_, err = p.Launch(t.Context(), request("one", 2))
	if running, _ := p.Instances(t.Context()); err != nil || len(running) != 1 {
		t.Errorf("a repeated launch revived a client: %v, %v", running, err)
	}
	started, err := p.Launch(t.Context(), request("two", 3))
	if refusal, ok := cloud.Definite(err); !ok || refusal.Kind != cloud.Quota || len(started) != 2 {
		t.Errorf("past the limit: started %d, %v", len(started), err)
	}
}

func TestTerminateKillsTasks(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists a process's children")
	}
	p := open(t, testConfig(t))
	started, err := p.Launch(t.Context(), request("one", 1))
	expect.Must(t, err)
	m, _ := p.find(started[0].ID)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	expect.Must(t, until(ctx, func() bool { _, err := os.Stat(m.path("data/task")); return err == nil }))
	expect.Must(t, p.Terminate(ctx, started[0].ID))
	// The task holds the lock too.
	expect.Must(t, until(ctx, func() bool { return !m.held() }))
}

func TestRefusals(t *testing.T) {
	config := testConfig(t)
	p := open(t, config)
	for _, id := range []string{"local://", "local://../x", "aws:///a/i-1"} {
		if err := p.Terminate(t.Context(), id); !errors.Is(err, cloud.ErrNotFound) {
			t.Errorf("terminating %q: %v", id, err)
		}
	}
	readOnly := config
	readOnly.ReadOnly = true
	if _, err := open(t, readOnly).Launch(t.Context(), request("one", 1)); err == nil {
		t.Error("a read-only provider launched")
	}
	expect.Must(t, os.Chmod(config.Dir, 0o777))
	if _, err := New(config); err == nil {
		t.Error("a folder that anyone can write to was accepted")
	}
	expect.Must(t, os.Chmod(config.Dir, 0o755))
}

func TestLabelsStayText(t *testing.T) {
	const awkward = "a\"\n}${b} \\"
	text, err := machine{dir: "/d"}.agentConfig(Config{}, cloud.Instance{}, nil, map[string]string{"note": awkward})
	expect.Must(t, err)
	_, value, _ := strings.Cut(string(text), `"note" = `)
	value, _, _ = strings.Cut(value, "\n")
	expression, problems := hclsyntax.ParseExpression([]byte(value), "", hcl.InitialPos)
	if problems.HasErrors() {
		t.Fatal(problems)
	}
	if got, _ := expression.Value(nil); got.AsString() != awkward {
		t.Errorf("got %s", strconv.Quote(got.AsString()))
	}
}

func TestAnIntroductionTokenIsInOnePrivateFile(t *testing.T) {
	p := open(t, testConfig(t))
	req := request("one", 1)
	req.IntroductionToken = "a.secret.token"
	started, err := p.Launch(t.Context(), req)
	expect.Must(t, err)
	m, _ := p.find(started[0].ID)
	holders := map[string]fs.FileMode{}
	expect.Must(t, fs.WalkDir(os.DirFS(m.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if text, _ := os.ReadFile(m.path(name)); !strings.Contains(string(text), "a.secret.token") {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			holders[name] = info.Mode()
		}
		return err
	}))
	expect.Equal(t, "files with the token", holders, map[string]fs.FileMode{"data/client/intro_token.jwt": 0o600})
}
