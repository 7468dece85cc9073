package testbed

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Patience is how long a wait may take. It is generous so that a loaded machine fails no test.
const Patience = 3 * time.Minute

const pollInterval = 300 * time.Millisecond

// Poll calls check until it returns nil, and at the timeout returns what it said last.
func Poll(ctx context.Context, timeout time.Duration, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting until %s: %w", what, err)
		case <-time.After(pollInterval):
		}
	}
}

// Eventually waits until check returns nil.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	start := time.Now()
	Must(t, Poll(t.Context(), Patience, what, check))
	t.Logf("%s (%.1fs)", what, time.Since(start).Seconds())
}

// Consistently fails the test if check returns an error at any time in the period.
func Consistently(t testing.TB, period time.Duration, what string, check func() error) {
	t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(pollInterval) {
		if err := check(); err != nil {
			t.Fatalf("it did not stay true that %s: %v", what, err)
		}
	}
}

// Equal returns an error unless got is want. It is for the checks of Eventually and Consistently.
func Equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Output runs a program to its end, and returns its standard output. An error has its standard error.
func Output(stdin, program string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.SysProcAttr = childAttributes()
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w: %s", cmd, err, stderr.String())
	}
	return stdout.String(), nil
}
