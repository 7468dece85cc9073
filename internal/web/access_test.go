package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/neap/neap/internal/engine"
)

// orchestrator allows the token "good", until that is revoked.
type orchestrator struct {
	asked   atomic.Int32
	revoked atomic.Bool
}

func (*orchestrator) Requirement() string { return "a good token" }

func (o *orchestrator) Review(ctx context.Context, token string) (bool, error) {
	o.asked.Add(1)
	switch token {
	case "fails":
		return true, errors.New("a secret cause")
	case "hangs":
		<-ctx.Done()
		return false, ctx.Err()
	}
	return token == "good" && !o.revoked.Load(), nil
}

// caller is a connection, and the headers that are sent over it.
type caller struct{ from, to, host, authorization string }

var onLoopback = caller{from: "127.0.0.1", to: "127.0.0.1", host: "localhost:8085"}

func stranger(token string) caller {
	return caller{from: "10.0.0.7", to: "10.0.0.2", host: "localhost", authorization: "Bearer " + token}
}

func (c caller) request(method, url string) *http.Request {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(c.to)})
	r := httptest.NewRequestWithContext(ctx, method, url, nil)
	r.RemoteAddr = netip.AddrPortFrom(netip.MustParseAddr(c.from), 40000).String()
	return r
}

func (c caller) get(s *Server, path string) *httptest.ResponseRecorder {
	r := c.request(http.MethodGet, path)
	r.Host = c.host
	r.Header.Set("Authorization", c.authorization)
	r.Header.Set("X-Forwarded-For", "127.0.0.1")
	reply := httptest.NewRecorder()
	s.handler().ServeHTTP(reply, r)
	return reply
}

func leadingServer(options Options) *Server {
	s := New(options)
	s.Watch(&stub{&engine.Status{}})
	return s
}

func TestWhoSeesTheCluster(t *testing.T) {
	guarded := Options{Reviewer: &orchestrator{}}
	distrustful := Options{Reviewer: &orchestrator{}, DistrustLoopback: true}
	browser := func(password string) caller {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.SetBasicAuth("anyone", password)
		return caller{"10.0.0.7", "10.0.0.2", "neap", r.Header.Get("Authorization")}
	}
	for name, test := range map[string]struct {
		options Options
		caller  caller
		want    int
	}{
		"loopback":                        {guarded, onLoopback, 200},
		"IPv6 loopback":                   {guarded, caller{"::1", "::1", "[::1]:8085", ""}, 200},
		"IPv4 loopback on an IPv6 socket": {guarded, caller{"::ffff:127.0.0.1", "::ffff:127.0.0.1", "127.0.0.1", ""}, 200},
		"a page that has rebound a name":  {guarded, caller{"127.0.0.1", "127.0.0.1", "rebound.example", ""}, 421},
		"Istio's sidecar":                 {guarded, caller{"127.0.0.6", "10.0.0.2", "localhost", ""}, 401},
		"a proxy for the pod's address":   {guarded, caller{"127.0.0.1", "10.0.0.2", "localhost", ""}, 401},
		"a packet routed to loopback":     {guarded, caller{"10.0.0.7", "127.0.0.1", "localhost", ""}, 401},
		"loopback, distrusted":            {distrustful, onLoopback, 401},
		"a token through a local proxy":   {distrustful, caller{"127.0.0.1", "127.0.0.1", "neap.example", "bearer good"}, 200},
		"no token":                        {guarded, stranger(""), 401},
		"a refused token":                 {guarded, stranger("bad"), 403},
		"a token that cannot be checked":  {guarded, stranger("fails"), 503},
		"an allowed token":                {guarded, stranger("good"), 200},
		"an allowed password":             {guarded, browser("good"), 200},
		"a refused password":              {guarded, browser("bad"), 401},
		"nobody to ask":                   {Options{}, stranger("good"), 403},
		"nothing secret":                  {Options{Public: true}, stranger(""), 200},
	} {
		s := leadingServer(test.options)
		for _, path := range []string{"/", "/main.js", "/ui/state", "/api/snapshot", "/api/why?subject=node/a+b"} {
			if got := test.caller.get(s, path); got.Code != test.want || strings.Contains(got.Body.String(), "a secret cause") {
				t.Errorf("%s, %s: %d %.80q, want %d", name, path, got.Code, got.Body, test.want)
			}
		}
		for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
			if got := test.caller.get(s, path); got.Code != http.StatusOK {
				t.Errorf("%s, %s: %d", name, path, got.Code)
			}
		}
	}
}

func TestAStrangerIsNotToldWhyAProbeFails(t *testing.T) {
	s := New(Options{Reviewer: &orchestrator{}})
	s.Watch(&stub{&engine.Status{At: time.Now(), Stale: "read job payroll"}})
	for c, told := range map[caller]bool{stranger(""): false, stranger("good"): true, onLoopback: true} {
		if got := c.get(s, "/readyz"); got.Code != http.StatusServiceUnavailable || strings.Contains(got.Body.String(), "payroll") != told {
			t.Errorf("%+v: %d %q", c, got.Code, got.Body)
		}
	}
}

func TestAVerdictIsSharedAndSoonForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &orchestrator{}
		s := leadingServer(Options{Reviewer: o})
		expectAll := func(token string, status int, asked int32) {
			t.Helper()
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() {
					if got := stranger(token).get(s, "/ui/state").Code; got != status {
						t.Errorf("%s: %d, want %d", token, got, status)
					}
				})
			}
			callers.Wait()
			if o.asked.Load() != asked {
				t.Errorf("%s: %d reviews, want %d", token, o.asked.Load(), asked)
			}
		}
		expectAll("hangs", 503, 1)
		expectAll("good", 200, 2)
		o.revoked.Store(true)
		time.Sleep(reviewPeriod)
		expectAll("good", 403, 3)
	})
}

func TestStrangersCannotFloodTheOrchestrator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := &orchestrator{}
		s := leadingServer(Options{Reviewer: o})
		flood := func(addresses int) {
			for i := range 200 {
				c := stranger(fmt.Sprint(time.Now(), addresses, i))
				c.from = fmt.Sprint("10.1.0.", i%addresses)
				c.get(s, "/api/snapshot")
			}
		}
		flood(1)
		if got := stranger("good").get(s, "/api/snapshot").Code; got != http.StatusOK || o.asked.Load() != maxReviewsPerPeer+1 {
			t.Errorf("beside a flood from one address: %d after %d reviews", got, o.asked.Load())
		}
		flood(100)
		if got := stranger("new").get(s, "/api/snapshot").Code; got != http.StatusTooManyRequests || o.asked.Load() != maxReviews {
			t.Errorf("beside a flood from many: %d after %d reviews", got, o.asked.Load())
		}
		time.Sleep(reviewPeriod)
		flood(100)
		if len(s.reviews.verdicts) != maxReviews {
			t.Errorf("%d verdicts are kept", len(s.reviews.verdicts))
		}
	})
}
