package web

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

type stub struct{ status *engine.Status }

func (s *stub) Status() *engine.Status  { return s.status }
func (*stub) Snapshot() *model.Snapshot { return &model.Snapshot{} }

func (*stub) Why(subject string) (model.Explanation, error) {
	if subject != "node/a b" {
		return model.Explanation{}, errors.New("no such node")
	}
	return model.Explanation{Subject: subject, Reason: model.Paused}, nil
}

func expect(t *testing.T, handler http.Handler, method, url string, code int, text string) {
	t.Helper()
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, onLoopback.request(method, url))
	if reply.Code != code || !strings.Contains(reply.Body.String(), text) {
		t.Errorf("%s %s: %d %q, want %d with %q", method, url, reply.Code, reply.Body, code, text)
	}
}

func TestProbesNoticeAStuckLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{})
		source := &stub{}
		probes := func(health, ready int, cause string) {
			t.Helper()
			expect(t, s.handler(), "GET", "http://localhost/healthz", health, "")
			expect(t, s.handler(), "GET", "http://localhost/readyz", ready, cause)
		}
		time.Sleep(time.Hour)
		probes(200, 200, "ok")
		s.Watch(source)
		probes(200, 503, "has not run yet")
		source.status = &engine.Status{At: time.Now()}
		probes(200, 200, "ok")
		time.Sleep(time.Minute)
		probes(200, 503, "has not run for 1m0s")
		time.Sleep(2 * time.Minute)
		probes(503, 503, "has not run for 3m0s")
		source.status = &engine.Status{At: time.Now(), Stale: "the API server does not answer"}
		probes(200, 503, "does not answer")
	})
}

func TestRoutes(t *testing.T) {
	s := New(Options{})
	h := localOnly(s.handler())
	expect(t, h, "GET", "http://localhost/api/why?subject=node/a+b", 503, "not leading")
	s.Watch(&stub{&engine.Status{}})
	expect(t, h, "GET", "http://127.0.0.1:8085/api/why?subject=node/a+b", 200, `"reason":"Paused"`)
	expect(t, h, "GET", "http://[::1]/api/why?subject=node/c", 404, "no such node")
	expect(t, h, "POST", "http://localhost/api/why", 405, "")
	expect(t, h, "GET", "http://localhost/", 200, "<title>Neap</title>")
	expect(t, h, "GET", "http://rebound.example/metrics", 421, "localhost")
}

func TestDecisionsIncludePurchasesButNotEachPod(t *testing.T) {
	s := New(Options{})
	s.Watch(&stub{&engine.Status{Observed: true}})
	wouldBuy := effect.Event{Kind: effect.TriggeredScaleUp, Object: "nodepool/general"}
	s.Event(wouldBuy)
	s.Event(effect.Event{Kind: effect.TriggeredScaleUp, Object: "pod/shop/web"})
	if diff := cmp.Diff([]effect.Event{wouldBuy}, s.overview().Decisions); diff != "" {
		t.Error(diff)
	}
}

func TestHistorySpansADayInBoundedMemory(t *testing.T) {
	var h history
	for second := range 3 * 24 * 3600 {
		h.add(&engine.Status{At: time.Unix(int64(second), 0), Plan: &model.Plan{}})
	}
	span := h.points[len(h.points)-1].At.Sub(h.points[0].At)
	if len(h.points) > maxPoints || span < 23*time.Hour || span > 25*time.Hour {
		t.Errorf("%d points over %s", len(h.points), span)
	}
}

func TestWaitingWorkIsGroupedWithTheStuckFirst(t *testing.T) {
	shape := &model.Shape{Owner: "deployment/shop/web"}
	got := waitingOf(&engine.Status{
		Pending:       []*model.Pod{{Name: "shop/a", Shape: shape}, {Name: "shop/b", Shape: shape}, {Name: "shop/c", Shape: shape}},
		Unschedulable: []model.Unschedulable{{Pod: "shop/c", Reason: model.LimitReached, Detail: "full"}},
	})
	if diff := cmp.Diff([]waiting{{shape.Owner, model.LimitReached, "full", "shop/c", 1}, {shape.Owner, "", "", "shop/a", 2}}, got); diff != "" {
		t.Error(diff)
	}
}
