// Package testbed starts real servers and the neap binary on loopback, for tests and benchmarks.
//
// Launch, Spawn and Binary return errors. What takes a testing.TB fails the test instead, stops
// what it started when the test ends, and shows the logs if the test failed.
package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a program that runs in a process group of its own, with its output in a file.
type Process struct {
	name, logPath string
	cmd           *exec.Cmd
	exited        chan struct{}
	err           error
}

// Spawn starts a program, which is looked up on PATH, and logs it to a new file in dir.
// The variables in env add to those of this process.
func Spawn(dir string, env []string, program string, args ...string) (*Process, error) {
	name := filepath.Base(program)
	log, err := os.CreateTemp(dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = childAttributes()
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s (`make tools` installs the servers): %w", name, err)
	}
	p := &Process{name: name, logPath: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process alone.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill is kill -9 for the process and its children. It returns once the process has ended.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It fails only if the process has just ended.
	}
	<-p.exited
}

// Stop asks for a clean stop, and returns an error unless the process soon exits with status 0.
func (p *Process) Stop() error {
	if err := p.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return p.Wait(time.Minute)
}

// Wait returns the outcome of the process. It kills one that outlasts the timeout.
func (p *Process) Wait(timeout time.Duration) error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(timeout):
		p.Kill()
		return fmt.Errorf("%s was still running after %s", p.name, timeout)
	}
}

// Log returns all output so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Tail returns the last lines of output under a heading.
func (p *Process) Tail(lines int) string {
	all := strings.Split(strings.TrimSpace(p.Log()), "\n")
	return fmt.Sprintf("--- %s (pid %d)\n%s", p.name, p.PID(), strings.Join(all[max(0, len(all)-lines):], "\n"))
}

var portsGiven sync.Map

// FreePort returns a free port on loopback. It lies below the range from which outgoing
// connections draw theirs, so that a server can stop and come back on it.
func FreePort() (int, error) {
	var err error
	for range 200 {
		port := 10000 + rand.IntN(22000)
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("no free port: %w", err)
}
