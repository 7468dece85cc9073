package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/neap/neap/internal/expect"
)

// nodeServer lists nodes in pages, and sends only the events that a test gives it.
type nodeServer struct {
	mu      sync.Mutex
	nodes   map[string]*corev1.Node
	version int
	// down fails every request, and laterPages all but the first page of a list.
	down, laterPages error
	absent           bool
	// unwatchable fails every watch.
	unwatchable error
	// expiring lets every token expire but those that come with such a refusal.
	expiring bool
	// pageTime is how long each page takes to arrive.
	pageTime time.Duration
	// lists counts those that were begun in order to read everything.
	lists int
	// watcher is the latest watch, and from the version that it was asked for.
	watcher *watch.RaceFreeFakeWatcher
	from    string
}

func (s *nodeServer) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// apply changes a node, and returns the event for it without sending that.
func (s *nodeServer) apply(kind watch.EventType, name string) watch.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	node := testNode(name)
	node.ResourceVersion = strconv.Itoa(s.version)
	switch kind {
	case watch.Added:
		s.nodes[name] = node.DeepCopy()
	case watch.Deleted:
		delete(s.nodes, name)
	}
	return watch.Event{Type: kind, Object: node}
}

func (s *nodeServer) send(event watch.Event) {
	s.with(func() { s.watcher.Action(event.Type, event.Object) })
}

func (s *nodeServer) breakWatch(status int) {
	s.send(watch.Event{Type: watch.Error, Object: new(refusal(status).(apierrors.APIStatus).Status())})
}

func (s *nodeServer) open(context.Context) (cache.ListerWatcherWithContext, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.absent {
		return nil, nil
	}
	return source(s, ""), nil
}

func (s *nodeServer) List(_ context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	if options.Limit == pageSize {
		defer time.Sleep(s.pageTime)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	from, renewed := strings.CutPrefix(options.Continue, "latest:")
	switch {
	case s.expiring && from != "" && !renewed:
		expired := apierrors.NewResourceExpired("the token is too old")
		expired.ErrStatus.Continue = "latest:" + from
		return nil, expired
	case s.down != nil:
		return nil, s.down
	case options.ResourceVersion != "":
		return nil, errors.New("a list that names a version may come from a cache that lags")
	case options.Continue != "" && s.laterPages != nil:
		return nil, s.laterPages
	case options.Continue == "" && options.Limit == pageSize:
		s.lists++
	}
	page := &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(s.version)}}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		if len(page.Items) == int(options.Limit) {
			page.Continue = name
			break
		}
		if name >= from {
			page.Items = append(page.Items, *s.nodes[name].DeepCopy())
		}
	}
	return page, nil
}

func (s *nodeServer) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cmp.Or(s.down, s.unwatchable); err != nil {
		return nil, err
	}
	s.watcher = watch.NewRaceFreeFake()
	s.from = options.ResourceVersion
	context.AfterFunc(ctx, s.watcher.Stop)
	time.AfterFunc(time.Duration(*options.TimeoutSeconds)*time.Second, s.watcher.Stop)
	return s.watcher, nil
}

// informerTest is a mirror that one informer feeds.
type informerTest struct {
	*nodeServer
	t        *testing.T
	mirror   *mirror
	informer *informer
}

// newInformerTest serves the nodes a and b, and that many more which expect leaves out.
func newInformerTest(t *testing.T, more int) *informerTest {
	test := &informerTest{nodeServer: &nodeServer{nodes: map[string]*corev1.Node{}}, t: t, mirror: newMirror()}
	test.apply(watch.Added, "a")
	test.apply(watch.Added, "b")
	for i := range more {
		test.apply(watch.Added, fmt.Sprint("more-", i))
	}
	test.informer = inform("nodes", test.open, test.mirror.setNode)
	test.mirror.informers = []*informer{test.informer}
	return test
}

// afterPause is when an informer that has failed once has surely tried again.
const afterPause = 1300 * time.Millisecond

func (test *informerTest) start() {
	go test.informer.run(test.t.Context(), slog.New(slog.DiscardHandler), time.Second)
	synctest.Wait()
}

// expect takes "fresh" or "stale", the nodes in view, and the number of lists so far, or -1 for any.
func (test *informerTest) expect(when, want string, lists int) {
	test.t.Helper()
	synctest.Wait()
	view := test.mirror.View()
	got := "fresh"
	if view.Stale != nil {
		got = "stale"
	}
	for _, node := range view.Nodes {
		if !strings.HasPrefix(node.Name, "more-") {
			got += " " + node.Name
		}
	}
	test.mu.Lock()
	defer test.mu.Unlock()
	if got != want || lists >= 0 && test.lists != lists {
		test.t.Fatalf("%s: %q after %d lists, want %q after %d; %v", when, got, test.lists, want, lists, view.Stale)
	}
}

func TestReadNeedsNoWatchAndAWatchCarriesOnFromIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := newInformerTest(t, pageSize)
		test.expect("before the first list", "stale", 0)
		expect.Must(t, (&Cluster{mirror: test.mirror}).Read(t.Context()))
		test.expect("after Read", "fresh a b", 1)
		if test.watcher != nil {
			t.Error("Read began a watch")
		}

		test.start()
		test.send(test.apply(watch.Added, "c"))
		test.send(test.apply(watch.Deleted, "a"))
		test.expect("after changes", "fresh b c", 1)
		time.Sleep(3 * watchTime)
		test.expect("after watches have run out", "fresh b c", 1)
		if test.from != strconv.Itoa(test.version) {
			t.Errorf("the watch is from version %s of %d", test.from, test.version)
		}
	})
}

func TestOnlyAWholeListDeletes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := newInformerTest(t, pageSize)
		test.apply(watch.Added, "z")
		test.start()
		test.apply(watch.Deleted, "a")
		test.with(func() { test.laterPages = errors.New("connection refused") })
		test.breakWatch(http.StatusGone)
		time.Sleep(time.Minute)
		test.expect("while lists break off", "stale a b z", -1)

		test.with(func() { test.laterPages = nil })
		time.Sleep(2 * longestPause)
		test.expect("after a whole list", "fresh b z", -1)
	})
}

func TestAResumedWatchIsStaleUntilItHasCaughtUp(t *testing.T) {
	for _, last := range []watch.EventType{watch.Modified, watch.Bookmark} {
		synctest.Test(t, func(t *testing.T) {
			test := newInformerTest(t, pageSize)
			test.start()
			test.with(func() { test.down = errors.New("connection refused") })
			test.breakWatch(http.StatusInternalServerError)
			missed := []watch.Event{test.apply(watch.Deleted, "a"), test.apply(last, "b")}
			test.expect("as the watch breaks", "stale a b", 1)
			time.Sleep(afterPause)
			test.expect("while the server is down", "stale a b", 1)

			test.with(func() { test.down = nil })
			time.Sleep(2 * afterPause)
			test.expect("once the watch is back", "stale a b", 1)
			test.send(missed[0])
			test.expect("with one change to come", "stale b", 1)
			test.send(missed[1])
			test.expect("with none to come", "fresh b", 1)
			test.send(test.apply(watch.Added, "c"))
			test.expect("after a further change", "fresh b c", 1)
		})
	}
}

func TestWhenABrokenWatchCallsForAList(t *testing.T) {
	deleteA := func(test *informerTest) { test.apply(watch.Deleted, "a") }
	restore := func(test *informerTest) {
		deleteA(test)
		test.with(func() { test.version = 7 })
	}
	for name, c := range map[string]struct {
		more, status int
		meanwhile    func(*informerTest)
		wait         time.Duration
		want         string
		lists        int
	}{
		"nothing was missed":          {pageSize, http.StatusTooManyRequests, func(*informerTest) {}, afterPause, "fresh a b", 1},
		"a list is one page":          {0, http.StatusInternalServerError, deleteA, afterPause, "fresh b", 2},
		"the version has expired":     {pageSize, http.StatusGone, deleteA, afterPause, "fresh b", 2},
		"the server was restored":     {pageSize, http.StatusGatewayTimeout, restore, afterPause, "fresh b", 2},
		"the watch does not catch up": {pageSize, http.StatusInternalServerError, deleteA, afterPause + catchUpTime, "fresh b", 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			test := newInformerTest(t, c.more)
			test.start()
			test.breakWatch(c.status)
			c.meanwhile(test)
			test.expect(name+", at first", "stale a b", 1)
			time.Sleep(c.wait)
			test.expect(name, c.want, c.lists)
		})
	}
}

func TestAResourceThatIsTakenAwayAndComesBack(t *testing.T) {
	for name, c := range map[string]struct {
		status      int
		dispensable bool
		want        string
	}{
		"not served":                {status: http.StatusNotFound, want: "fresh"},
		"forbidden and dispensable": {status: http.StatusForbidden, dispensable: true, want: "fresh"},
		"forbidden and needed":      {status: http.StatusForbidden, want: "stale a b"},
		"failing and dispensable":   {status: http.StatusInternalServerError, dispensable: true, want: "stale a b"},
	} {
		synctest.Test(t, func(t *testing.T) {
			test := newInformerTest(t, pageSize)
			test.informer.dispensable = c.dispensable
			test.start()
			test.with(func() {
				test.down = refusal(c.status)
				test.absent = c.status == http.StatusNotFound
			})
			test.breakWatch(http.StatusInternalServerError)
			time.Sleep(time.Minute)
			test.expect(name, c.want, 1)

			test.with(func() {
				test.down = nil
				test.absent = false
			})
			time.Sleep(absentRecheck)
			test.expect(name+", and then back", "fresh a b", -1)
		})
	}
}

func TestReadFailsOnlyForWhatItNeeds(t *testing.T) {
	for resource, want := range map[string]string{"replicasets": "<nil>", "resourcequotas": "<nil>", "pods": "list pods"} {
		s := newAPIServer(t)
		s.put("nodes", testNode("a"))
		s.refuse("GET "+resource, http.StatusForbidden)
		c := s.cluster()
		err := c.Read(t.Context())
		if !strings.HasPrefix(fmt.Sprint(err), want) || (c.View().Stale == nil) != (err == nil) {
			t.Errorf("with no custom resources, and %s forbidden: got %v, and Stale is %v", resource, err, c.View().Stale)
		}
	}
}

func TestAListFinishesAlthoughItsTokensExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := newInformerTest(t, pageSize)
		test.apply(watch.Added, "y")
		test.apply(watch.Added, "z")
		test.expiring = true
		test.pageTime = 10 * time.Second
		test.start()

		// The first attempt has failed at its second page, and the first page of the next is on its way.
		time.Sleep(25 * time.Second)
		test.send(test.apply(watch.Deleted, "a"))
		// The last page is on its way, and has y on it.
		time.Sleep(20 * time.Second)
		test.send(test.apply(watch.Deleted, "y"))
		test.send(test.apply(watch.Added, "c"))
		test.expect("before the last page", "stale b c", 2)
		time.Sleep(10 * time.Second)
		test.expect("after it", "fresh b c z", 2)
		if test.from != strconv.Itoa(test.version) {
			t.Errorf("the watch is from version %s of %d", test.from, test.version)
		}
	})
}

func TestAfterASlowListTheNextIsWatchedFromItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := newInformerTest(t, pageSize)
		test.pageTime = 40 * time.Second
		test.start()
		time.Sleep(81 * time.Second)
		test.breakWatch(http.StatusGone)
		time.Sleep(50 * time.Second)
		test.send(test.apply(watch.Deleted, "a"))
		test.expect("between the pages", "stale b", 2)
		time.Sleep(40 * time.Second)
		test.expect("after them", "fresh b", 2)
	})
}

func TestADispensableResourceThatMayNotBeWatchedIsNeverStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test := newInformerTest(t, 0)
		test.informer.dispensable = true
		test.unwatchable = refusal(http.StatusForbidden)
		test.start()
		test.apply(watch.Deleted, "a")
		test.expect("at first", "fresh a b", 1)
		time.Sleep(absentRecheck)
		test.expect("at the next list", "fresh b", 2)
	})
}
