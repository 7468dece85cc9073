package nomad

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// mock answers as Nomad's HTTP API does, from JSON that a test gives it by path.
type mock struct {
	mu      sync.Mutex
	answers map[string]string
	// writes has the path and body of each request that is no read.
	writes []string
}

// mockCluster has read nothing yet.
func mockCluster(t *testing.T, answers map[string]string) (*Cluster, *mock) {
	m := &mock{answers: answers}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	client, err := NewAPI(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return newCluster(client, Options{}), m
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.Header().Set("X-Nomad-Index", "1")
	w.Header().Set("X-Nomad-LastContact", "0")
	path := strings.TrimPrefix(r.URL.Path, "/v1/")
	answer, known := m.answers[path]
	switch {
	case r.Method != http.MethodGet:
		var body json.RawMessage
		_ = json.NewDecoder(r.Body).Decode(&body) // A deletion has none.
		m.writes = append(m.writes, path+" "+string(body))
		fmt.Fprint(w, "{}")
	case answer == "fail":
		http.Error(w, "No cluster leader", http.StatusInternalServerError)
	case known:
		fmt.Fprint(w, answer)
	default:
		http.NotFound(w, r)
	}
}
