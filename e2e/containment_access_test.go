//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/nomad"
)

// Neap trusts 127.0.0.1 alone, and treats the rest of 127.0.0.0/8 as it does the network. So a test
// can be a stranger, over a real connection, and never leave the loopback interface.
var (
	loopback = connectingFrom(1)
	stranger = connectingFrom(6)
)

func connectingFrom(host byte) *http.Transport {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host)}}
	return &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
}

// expectReply returns an error unless the reply has the status, and holds the text.
func expectReply(from *http.Transport, address, path, token string, status int, text string) error {
	request, err := http.NewRequest(http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("X-Forwarded-For", "127.0.0.1")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := from.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != status || !strings.Contains(string(body), text) {
		return fmt.Errorf("%s: got %d %.300q, want %d with %q", path, response.StatusCode, body, status, text)
	}
	return err
}

const aSnapshot = `"kind":"Snapshot"`

func (c *sharedCluster) tokenOf(t *testing.T, namespace, account string) string {
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	testbed.Must(t, err)
	return token.Status.Token
}

func (c *sharedCluster) snapshotNeedsAuthorisation(t *testing.T) {
	for _, account := range []string{"owner", "viewer"} {
		c.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "tenant", Name: account}})
	}
	_, errOwner := c.Kubectl("", "create", "rolebinding", "owner", "--namespace=tenant", "--clusterrole=cluster-admin", "--serviceaccount=tenant:owner")
	_, errViewer := c.Kubectl("", "create", "clusterrolebinding", "viewer", "--clusterrole=neap-viewer", "--serviceaccount=tenant:viewer")
	testbed.Must(t, errors.Join(errOwner, errViewer))
	owner := c.tokenOf(t, "tenant", "owner")
	viewer := c.tokenOf(t, "tenant", "viewer")
	c.waitSeen(t, aSnapshot)

	for _, path := range []string{"/api/snapshot", "/api/why?subject=node/a", "/ui/state", "/ui/node", "/"} {
		testbed.Must(t, errors.Join(
			expectReply(stranger, c.address, path, "", 401, "get snapshots.neap.dev"),
			expectReply(stranger, c.address, path, "made-up", 403, "refused"),
			expectReply(stranger, c.address, path, owner, 403, "refused"),
		))
	}
	for _, path := range []string{"/metrics", "/healthz", "/readyz"} {
		testbed.Must(t, expectReply(stranger, c.address, path, "", 200, ""))
	}

	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.address})
	relay.Transport = stranger
	service := httptest.NewServer(relay)
	defer service.Close()
	saved := testbed.Neap(t, "snapshot", "--server", service.URL, "--token-file", testbed.File(t, "token", viewer))
	testbed.Must(t, testbed.Equal(strings.Contains(saved, aSnapshot), true))
	binary, err := testbed.Binary()
	testbed.Must(t, err)
	if _, err := testbed.Output("", binary, "snapshot", "--server", service.URL); !strings.Contains(fmt.Sprint(err), "give the token with --token-file") {
		t.Errorf("with no token: %v", err)
	}
}

func (c *sharedCluster) leaseHasItsOwnPriorityLevel(t *testing.T) {
	config := rest.CopyConfig(c.Config)
	config.BearerToken = c.tokenOf(t, chartNamespace, "neap")
	asNeap, err := rest.HTTPClientFor(config)
	testbed.Must(t, err)
	for path, name := range map[string]string{
		"/apis/coordination.k8s.io/v1/namespaces/" + chartNamespace + "/leases/neap": "leader-election",
		"/api/v1/nodes": "workload-low",
	} {
		level, err := c.Client.FlowcontrolV1().PriorityLevelConfigurations().Get(t.Context(), name, metav1.GetOptions{})
		testbed.Must(t, err)
		testbed.Eventually(t, path+" is served at the level "+name, func() error {
			response, err := asNeap.Get(config.Host + path)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			return testbed.Equal(response.Header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID), string(level.UID))
		})
	}
}

func TestContainmentOfNomadsSnapshot(t *testing.T) { onEachNomad(t, testContainmentOfNomadsSnapshot) }

func testContainmentOfNomadsSnapshot(t *testing.T, release nomadRelease) {
	n := release.start(t)
	_, err := n.Namespaces().Register(&api.Namespace{Name: "payroll"}, nil)
	testbed.Must(t, err)
	viewer, err := os.ReadFile(testbed.Root("deploy", "nomad", "viewer.hcl"))
	testbed.Must(t, err)
	address := testbed.Address(t)
	n.run(testbed.File(t, "pools.yaml", nomadPool("general", "nomad: {datacenter: dc1}")), "--listen", address)
	testbed.Eventually(t, "loopback is served", func() error { return expectReply(loopback, address, "/api/snapshot", "", 200, aSnapshot) })

	const nodes = `node { policy = "read" }` + "\n"
	for i, test := range []struct {
		who, token string
		status     int
	}{
		{"nobody", "", 401},
		{"a malformed token", "made-up", 403},
		{"an unknown token", "11111111-2222-4333-8444-555555555555", 403},
		{"a reader of one namespace", n.tokenFor("one", nodes+`namespace "default" { policy = "read" }`), 403},
		{"a reader of no nodes", n.tokenFor("jobs", `namespace "*" { policy = "read" }`), 403},
		{"a reader of all namespaces but one", n.tokenFor("most", string(viewer)+`namespace "payroll" { policy = "deny" }`), 403},
		{"a viewer", n.tokenFor("viewer", string(viewer)), 200},
		{"a manager", n.root, 200},
	} {
		// One address may try only a few tokens.
		if err := expectReply(connectingFrom(byte(10+i)), address, "/api/snapshot", test.token, test.status, ""); err != nil {
			t.Errorf("%s: %v", test.who, err)
		}
	}
}

func TestContainmentOfNomadsSnapshotWithACLsOff(t *testing.T) {
	t.Parallel()
	n := newestNomad.startWithoutACLs(t)
	var cluster *nomad.Cluster
	testbed.Eventually(t, "Nomad can be read with no token", func() (err error) {
		cluster, err = nomad.Connect(t.Context(), nomad.Options{Address: n.address})
		return err
	})
	allowed, err := cluster.Review(t.Context(), "11111111-2222-4333-8444-555555555555")
	testbed.Must(t, errors.Join(err, testbed.Equal(allowed, false)))
}
