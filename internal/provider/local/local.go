// Package local sells Nomad clients that run as processes on this machine, for trying Neap out.
//
// All state is in one folder, so clients outlast the process that started them, and every replica
// that is given the folder finds them.
package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/neap/neap/cloud"
)

// Config says where clients live and what they join.
type Config struct {
	// Dir holds one cluster's clients. Sockets are made under it, so its path must be short.
	Dir string
	// Program is the nomad binary, as a path or a name on PATH.
	Program string
	// Extra, if set, is an HCL file of agent configuration that is merged into every client's.
	Extra string
	// Server is the RPC address of a Nomad server, and Region its region.
	Server, Region string
	// Catalog is what is on sale. The default is four sizes, of 1 to 8 cores.
	Catalog    []cloud.MachineType
	MaxClients int
	ReadOnly   bool

	extra []byte
}

// Provider is a cloud.Launcher.
type Provider struct{ config Config }

var (
	_ cloud.Launcher            = (*Provider)(nil)
	_ cloud.IntroductionCarrier = (*Provider)(nil)
)

const (
	idPrefix = "local://"
	// maxDirLength leaves room for a plugin's socket in the 104 bytes that its path may have.
	maxDirLength = 64
	// tokensLast is how long a client's record outlives it, so that a repeated launch starts nothing.
	tokensLast = 24 * time.Hour
)

var errReadOnly = errors.New("the local provider was opened read-only")

// New checks the configuration and, unless it is read-only, makes the folder.
func New(config Config) (*Provider, error) {
	var err error
	config.Dir, err = filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	if len(config.Dir) > maxDirLength {
		return nil, fmt.Errorf("the folder %s is too long a path for the clients' sockets; the most is %d bytes", config.Dir, maxDirLength)
	}
	if len(config.Catalog) == 0 {
		config.Catalog = defaultCatalog()
	}
	config.Catalog = withDriver(config.Catalog)
	if config.ReadOnly {
		return &Provider{config}, nil
	}
	config.Program, err = exec.LookPath(config.Program)
	if err != nil {
		return nil, fmt.Errorf("clients need the nomad program: %w", err)
	}
	if config.Extra != "" {
		config.extra, err = os.ReadFile(config.Extra)
		if err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(config.Dir, 0o755); err != nil {
		return nil, err
	}
	// Whoever can write there chooses what Neap runs and kills.
	info, err := os.Lstat(config.Dir)
	if err == nil && (!info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0) {
		err = fmt.Errorf("%s must be a folder that only this user can write to", config.Dir)
	}
	return &Provider{config}, err
}

// Name returns "local".
func (*Provider) Name() string { return "local" }

// CheckIntroduction returns nil, as any client can be given a token.
func (*Provider) CheckIntroduction(cloud.Pool) error { return nil }

// Launch starts the request's clients, or those of them that an earlier call did not get to.
func (p *Provider) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	if p.config.ReadOnly {
		return nil, errReadOnly
	}
	unlock, err := p.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	var started []cloud.Instance
	sum := sha256.Sum256([]byte(req.Token))
	for i := range req.Count {
		m := p.machine(fmt.Sprintf("%x-%d", sum[:5], i))
		instance, err := m.record()
		if m.pid() == 0 && !m.held() {
			instance, err = p.start(ctx, m, req)
		}
		if err != nil {
			return started, err
		}
		started = append(started, instance)
	}
	return started, nil
}

func (p *Provider) start(ctx context.Context, m machine, req cloud.LaunchRequest) (cloud.Instance, error) {
	running, err := p.Instances(ctx)
	if err != nil {
		return cloud.Instance{}, err
	}
	if len(running) >= p.config.MaxClients {
		return cloud.Instance{}, &cloud.Error{Kind: cloud.Quota, Message: fmt.Sprintf("%d clients run already", len(running))}
	}
	types, err := p.MachineTypes(ctx, req.Pool)
	if err != nil {
		return cloud.Instance{}, err
	}
	for _, choice := range req.Choices {
		t, o, found := inStock(types, choice)
		if !found {
			continue
		}
		instance := cloud.Instance{
			ID: idPrefix + m.name, State: cloud.Running, Choice: choice, Pool: req.Pool.Name, Token: req.Token, Created: time.Now().UTC(),
		}
		labels := maps.Clone(t.Labels)
		maps.Copy(labels, o.Labels)
		maps.Copy(labels, req.Labels)
		return instance, m.start(p.config, instance, t.Allocatable, labels, req.IntroductionToken)
	}
	return cloud.Instance{}, &cloud.Error{Kind: cloud.NoCapacity, Message: "the catalog has none of the choices in stock"}
}

// Instances lists the clients that run.
func (p *Provider) Instances(ctx context.Context) ([]cloud.Instance, error) {
	entries, err := os.ReadDir(p.config.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var instances []cloud.Instance
	for _, entry := range entries {
		instance, err := p.Instance(ctx, idPrefix+entry.Name())
		if err == nil {
			instances = append(instances, instance)
		} else if !errors.Is(err, cloud.ErrNotFound) {
			return nil, err
		}
	}
	return instances, nil
}

// Instance looks up a client that runs.
func (p *Provider) Instance(_ context.Context, id string) (cloud.Instance, error) {
	m, ok := p.find(id)
	if !ok || !m.running() {
		return cloud.Instance{}, cloud.ErrNotFound
	}
	return m.record()
}

// Terminate kills a client and its tasks, as pulling the plug would.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	if p.config.ReadOnly {
		return errReadOnly
	}
	m, ok := p.find(id)
	if !ok {
		return cloud.ErrNotFound
	}
	if err := m.kill(ctx); err != nil {
		return err
	}
	entries, err := os.ReadDir(p.config.Dir)
	for _, entry := range entries {
		if old, ok := p.find(idPrefix + entry.Name()); ok && old.pid() != 0 && !old.held() {
			if instance, err := old.record(); err == nil && time.Since(instance.Created) > tokensLast {
				_ = os.RemoveAll(old.dir) // The next call tries again.
			}
		}
	}
	return err
}

func (p *Provider) machine(name string) machine {
	return machine{name: name, dir: filepath.Join(p.config.Dir, name)}
}

func (p *Provider) find(id string) (machine, bool) {
	name, ok := strings.CutPrefix(id, idPrefix)
	if !ok || strings.ContainsAny(name, "/.") {
		return machine{}, false
	}
	m := p.machine(name)
	_, err := os.Stat(m.path(recordFile))
	return m, err == nil
}

// lock keeps two replicas from starting the same client.
func (p *Provider) lock(ctx context.Context) (unlock func(), err error) {
	dir, err := os.Open(p.config.Dir)
	if err != nil {
		return nil, err
	}
	if err := until(ctx, func() bool { return syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil }); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return func() { _ = dir.Close() }, nil
}

func until(ctx context.Context, condition func() bool) error {
	for !condition() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}
