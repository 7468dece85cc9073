package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

// mock answers as Nomad's HTTP API does. It keeps Variables and the eligibility of nodes itself,
// and takes all else from JSON that a test gives it by path.
type mock struct {
	t *testing.T

	mu sync.Mutex
	// answers may be "fail" or "forbid", which refuse any request.
	answers map[string]string
	// unwritable is a path that can only be read.
	unwritable string
	vars       map[string]api.Variable
	index      uint64
	// changed has the index at which each answer was set.
	changed map[string]uint64
	// lagging servers answer a stale query with nothing, and an old index.
	lagging bool
	// reads has the path of each read, with "?stale" if any server may answer it and "?index" if only one entry
	// is asked for. writes has the path and body of every other request.
	reads, writes []string
	// stream is the latest event stream.
	stream        *io.PipeWriter
	subscriptions int
}

func newMock(t *testing.T, answers map[string]string) *mock {
	m := &mock{t: t, vars: map[string]api.Variable{}, index: 1, changed: map[string]uint64{}}
	m.answers = map[string]string{"operator/scheduler/configuration": "{}", "agent/members": "{}"}
	for _, path := range []string{"nodes", "allocations", "jobs", "deployments", "namespaces", "node/pools", "volumes"} {
		m.answers[path] = "[]"
	}
	for path, answer := range answers {
		m.answer(path, answer)
	}
	return m
}

// mockCluster has read nothing yet.
func mockCluster(t *testing.T, answers map[string]string) (*Cluster, *mock) {
	m := newMock(t, answers)
	c, _ := m.replica()
	return c, m
}

// replica returns a new adapter, and its connection.
func (m *mock) replica() (*Cluster, *link) {
	l := &link{mock: m}
	server, err := api.NewClient(&api.Config{Address: "http://127.0.0.1", HttpClient: &http.Client{Transport: l}})
	must(m.t, err)
	return newCluster(server, Options{}), l
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// answer sets the answer for a path. With "", there is no such thing.
func (m *mock) answer(path, answer string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answers[path] = answer
	m.index++
	m.changed[path] = m.index
}

// takeReads returns the paths with that prefix that were read since the last call.
func (m *mock) takeReads(prefix string) (paths []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, path := range m.reads {
		if strings.HasPrefix(path, prefix) {
			paths = append(paths, path)
		}
	}
	m.reads = nil
	return paths
}

// link connects one replica to the mock with no socket, so that it works on a virtual clock too.
type link struct {
	mock *mock
	cut  atomic.Bool
	// loseAnswer makes the next write take effect, and yet fail.
	loseAnswer atomic.Bool
}

func (l *link) RoundTrip(r *http.Request) (*http.Response, error) {
	if l.cut.Load() {
		return nil, errors.New("connection refused")
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	// A wait for namespaces lasts its whole time. All that other blocking queries wait for has happened.
	if r.URL.Path == "/v1/namespaces" && r.URL.Query().Has("index") && !sleep(r.Context(), time.Second) {
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	l.mock.ServeHTTP(w, r)
	if r.Method != http.MethodGet && l.loseAnswer.Swap(false) {
		return nil, errors.New("connection reset")
	}
	response := w.Result()
	if r.URL.Path == "/v1/event/stream" && w.Code == http.StatusOK {
		response.Body = l.mock.openStream(r.Context())
	}
	return response, nil
}

func (m *mock) openStream(ctx context.Context) io.ReadCloser {
	m.mu.Lock()
	defer m.mu.Unlock()
	events, stream := io.Pipe()
	m.stream = stream
	m.subscriptions++
	context.AfterFunc(ctx, func() { stream.Close() })
	return events
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	path := strings.TrimPrefix(r.URL.Path, "/v1/")
	params := r.URL.Query()
	if params.Get("type") == "host" {
		path += "/host"
	}
	index := max(m.changed[path], 1)
	if path == "vars" || strings.HasPrefix(path, "var/") {
		index = m.index
	}
	w.Header().Set("X-Nomad-Index", fmt.Sprint(index))
	w.Header().Set("X-Nomad-LastContact", "0")
	var body json.RawMessage
	if r.Body != nil {
		_ = json.NewDecoder(r.Body).Decode(&body) // A deletion has none.
	}
	switch {
	case r.Method != http.MethodGet:
		m.writes = append(m.writes, path+" "+string(body))
	case params.Has("stale"):
		m.reads = append(m.reads, path+"?stale")
	case params.Get("per_page") == "1":
		m.reads = append(m.reads, path+"?index")
	default:
		m.reads = append(m.reads, path)
	}
	answer := m.answers[path]
	switch {
	case r.Method != http.MethodGet && path == m.unwritable:
		http.Error(w, "No cluster leader", http.StatusInternalServerError)
	case answer == "fail":
		http.Error(w, "No cluster leader", http.StatusInternalServerError)
	case answer == "forbid":
		http.Error(w, "Permission denied", http.StatusForbidden)
	case m.lagging && params.Has("stale") && strings.HasPrefix(answer, "["):
		w.Header().Set("X-Nomad-Index", "0")
		fmt.Fprint(w, "[]")
	case answer != "":
		fmt.Fprint(w, answer)
	case path == "vars":
		m.listVariables(w, r.URL.Query().Get("prefix"))
	case strings.HasPrefix(path, "var/"):
		m.serveVariable(w, r, strings.TrimPrefix(path, "var/"), body)
	case strings.HasSuffix(path, "/eligibility"):
		m.setEligibility(strings.TrimSuffix(path, "/eligibility"), body)
		fmt.Fprint(w, "{}")
	case r.Method != http.MethodGet, path == "event/stream":
		fmt.Fprint(w, "{}")
	default:
		http.NotFound(w, r)
	}
}

func (m *mock) encode(w io.Writer, value any) {
	if err := json.NewEncoder(w).Encode(value); err != nil {
		m.t.Error(err)
	}
}

func (m *mock) setEligibility(path string, body []byte) {
	node := decode[api.Node](m.t, m.answers[path])
	node.SchedulingEligibility = decode[api.NodeUpdateEligibilityRequest](m.t, string(body)).Eligibility
	var text strings.Builder
	m.encode(&text, node)
	m.answers[path] = text.String()
}

func (m *mock) listVariables(w io.Writer, prefix string) {
	listed := []*api.VariableMetadata{}
	for path, variable := range m.vars {
		if strings.HasPrefix(path, prefix) {
			listed = append(listed, variable.Metadata())
		}
	}
	m.encode(w, listed)
}

func (m *mock) serveVariable(w http.ResponseWriter, r *http.Request, path string, body []byte) {
	current, exists := m.vars[path]
	cas := r.URL.Query().Get("cas")
	switch {
	case r.Method == http.MethodGet && !exists:
		http.NotFound(w, r)
	case r.Method == http.MethodGet:
		m.encode(w, current)
	case cas != "" && versionOf(cas) != current.ModifyIndex:
		w.WriteHeader(http.StatusConflict)
		m.encode(w, current)
	case r.Method == http.MethodDelete:
		m.index++
		delete(m.vars, path)
	default:
		m.index++
		if !exists {
			current = api.Variable{Path: path, CreateTime: time.Now().UnixNano()}
		}
		current.Items = decode[api.Variable](m.t, string(body)).Items
		current.ModifyIndex = m.index
		m.vars[path] = current
		m.encode(w, current)
	}
}
