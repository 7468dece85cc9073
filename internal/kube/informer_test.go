package kube

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// nodeServer serves one node a page. It fails at the page of the node named broken.
type nodeServer struct {
	mu      sync.Mutex
	names   []string
	broken  string
	watcher *watch.FakeWatcher
}

func (s *nodeServer) serve(broken string, names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names = names
	s.broken = broken
}

func (s *nodeServer) List(_ context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := max(0, slices.Index(s.names, options.Continue))
	if s.names[i] == s.broken {
		return nil, errors.New("connection refused")
	}
	page := &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.Node{*testNode(s.names[i])}}
	if i+1 < len(s.names) {
		page.Continue = s.names[i+1]
	}
	return page, nil
}

func (s *nodeServer) Watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	s.watcher = watch.NewFake()
	context.AfterFunc(ctx, s.watcher.Stop)
	return s.watcher, nil
}

func TestViewIsStaleUntilAWholeListHasBeenRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &nodeServer{names: []string{"a", "b"}}
		m := newMirror()
		m.informers = []*informer{inform("nodes", always(source(server, "")), m.setNode)}
		expect := func(when string, stale bool, want ...string) {
			t.Helper()
			synctest.Wait()
			view := m.View()
			var got []string
			for _, node := range view.Nodes {
				got = append(got, node.Name)
			}
			if (view.Stale != nil) != stale || !slices.Equal(got, want) {
				t.Fatalf("%s: nodes %v, stale %v; want %v, %v", when, got, view.Stale, want, stale)
			}
		}
		expect("before the first list", true)

		go m.informers[0].run(t.Context(), slog.New(slog.DiscardHandler), time.Second)
		expect("after the first list", false, "a", "b")
		server.watcher.Add(testNode("c"))
		server.watcher.Delete(testNode("a"))
		expect("after changes", false, "b", "c")

		server.serve("d", "b", "d")
		server.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		time.Sleep(time.Minute)
		expect("while lists break off", true, "b", "c")

		server.serve("", "b", "d")
		time.Sleep(2 * longestPause)
		expect("after a whole list", false, "b", "d")
	})
}
