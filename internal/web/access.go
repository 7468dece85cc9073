package web

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// refusal is why a caller is not shown the cluster.
type refusal struct {
	status  int
	message string
}

var misdirected = &refusal{http.StatusMisdirectedRequest, "on loopback, Neap answers only to localhost or an IP address"}

func (r *refusal) send(w http.ResponseWriter) {
	switch r.status {
	case http.StatusUnauthorized:
		w.Header().Add("WWW-Authenticate", `Bearer realm="Neap"`)
		// A browser cannot send a bearer token, but will ask for a password.
		w.Header().Add("WWW-Authenticate", `Basic realm="Neap"`)
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", retryAfter)
	}
	http.Error(w, r.message, r.status)
}

// guarded serves only the callers who may see the whole cluster.
func (s *Server) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refused := s.admit(r); refused != nil {
			refused.send(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// admit returns nil if the caller may see the whole cluster.
func (s *Server) admit(r *http.Request) *refusal {
	local := !s.options.DistrustLoopback && overLoopback(r)
	token, typed := tokenOf(r)
	switch {
	case s.options.Public, local && namesAnAddress(r):
		return nil
	case local && token == "":
		return misdirected
	case s.options.Reviewer == nil:
		return &refusal{http.StatusForbidden, "this is served only on loopback"}
	}
	needs := "this needs " + s.options.Reviewer.Requirement()
	if token == "" {
		return &refusal{http.StatusUnauthorized, needs}
	}
	allowed, err := s.reviews.allows(r.Context(), peerOf(r), token)
	switch {
	case errors.Is(err, errTooManyReviews):
		return &refusal{http.StatusTooManyRequests, err.Error()}
	case err != nil:
		return &refusal{http.StatusServiceUnavailable, "the token could not be checked; Neap's log has the cause"}
	case allowed:
		return nil
	case typed:
		// After any other status, a browser would repeat the same password until it is closed.
		return &refusal{http.StatusUnauthorized, "the token was refused: " + needs}
	default:
		return &refusal{http.StatusForbidden, "the token was refused: " + needs}
	}
}

// tokenOf returns a bearer token or, as typed, a password.
func tokenOf(r *http.Request) (token string, typed bool) {
	if _, password, ok := r.BasicAuth(); ok {
		return strings.TrimSpace(password), true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", false
	}
	return strings.TrimSpace(token), false
}

// overLoopback goes by the two ends of the connection, as a caller can write any header. The rest of
// 127.0.0.0/8 does not count as a source: Istio's sidecar passes every caller on from 127.0.0.6.
func overLoopback(r *http.Request) bool {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	peer := peerOf(r)
	return local != nil && local.IP.IsLoopback() && (peer == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || peer == netip.IPv6Loopback())
}

func peerOf(r *http.Request) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // The zero address is not loopback.
	return peer.Addr().Unmap()
}

// namesAnAddress is false for a web page that has pointed its own name at 127.0.0.1 in order to read this server.
func namesAnAddress(r *http.Request) bool {
	host, _, err := net.SplitHostPort(r.Host)
	if err != nil {
		host = strings.Trim(r.Host, "[]")
	}
	_, err = netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost")
}

// localOnly keeps such a page from the open paths too, where nobody else could reach them.
func localOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !namesAnAddress(r) {
			misdirected.send(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}
