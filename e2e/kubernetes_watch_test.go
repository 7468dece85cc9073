//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/kube"
)

// budgetLink carries a client's requests, and can cut those for disruption budgets.
type budgetLink struct {
	mu   sync.Mutex
	down bool
	// endWatch is nil until a watch has begun.
	endWatch func()
	// lists counts those that went on to a second page.
	lists int
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (l *budgetLink) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		if path.Base(r.URL.Path) != "poddisruptionbudgets" {
			return next.RoundTrip(r)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		switch {
		case l.down:
			return nil, errors.New("the link is down")
		case r.URL.Query().Has("continue"):
			l.lists++
		case r.URL.Query().Has("watch"):
			ctx, cancel := context.WithCancel(r.Context())
			l.endWatch = cancel
			r = r.WithContext(ctx)
		}
		return next.RoundTrip(r)
	})
}

func (l *budgetLink) cut() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.endWatch == nil {
		return errors.New("no watch has begun")
	}
	l.down = true
	l.endWatch()
	return nil
}

func (l *budgetLink) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

func (l *budgetLink) listed() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lists
}

// TestKubernetesWatchResumes checks that a real server's versions tell when a watch has caught up.
func TestKubernetesWatchResumes(t *testing.T) {
	t.Parallel()
	c := testbed.Start(t, testbed.Options{})
	budgets := c.Client.PolicyV1().PodDisruptionBudgets("default")
	// A resource that fits in one page is listed again instead.
	const count = 510
	for i := range count {
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("budget-", i)}}
		_, err := budgets.Create(t.Context(), budget, metav1.CreateOptions{})
		testbed.Must(t, err)
	}
	link := &budgetLink{}
	config := rest.CopyConfig(c.Config)
	config.Wrap(link.wrap)
	adapter, err := kube.New(config, kube.Options{})
	testbed.Must(t, err)
	testbed.Must(t, adapter.Read(t.Context()))
	go func() { _ = adapter.Watch(t.Context()) }()

	testbed.Eventually(t, "the watch is cut", link.cut)
	testbed.Eventually(t, "the view is stale", func() error { return testbed.Equal(adapter.View().Stale != nil, true) })
	testbed.Must(t, budgets.Delete(t.Context(), "budget-0", metav1.DeleteOptions{}))
	link.mend()

	// This server's etcd reports no progress on a quiet resource, so one budget is kept changing.
	changes := 0
	testbed.Eventually(t, "the view is fresh", func() error {
		changes++
		c.Patch(&policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "budget-1"}},
			fmt.Sprintf(`{"metadata": {"labels": {"change": "%d"}}}`, changes))
		return adapter.View().Stale
	})
	testbed.Must(t, testbed.Equal(len(adapter.View().Budgets), count-1))
	testbed.Must(t, testbed.Equal(link.listed(), 1))
}
