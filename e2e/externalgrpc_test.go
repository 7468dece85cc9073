//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"path"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/externalgrpc/grpctest"
	"github.com/neap/neap/internal/provider/simcloud"
)

// The cheaper group is sold out, and the reply to the first increase is lost.
func TestExternalGRPC(t *testing.T) {
	t.Parallel()
	for _, generation := range []grpctest.Generation{grpctest.Old, grpctest.New} {
		t.Run(string(generation), func(t *testing.T) {
			t.Parallel()
			c := testbed.Start(t, testbed.Options{})
			like := standInNode("", "")
			group := func(name string, price float64) *grpctest.Group {
				return &grpctest.Group{Name: "https://cloud.example/groups/" + name, Max: 5, Price: price, Template: &corev1.Node{
					ObjectMeta: metav1.ObjectMeta{Name: name, Labels: like.Labels}, Status: corev1.NodeStatus{Allocatable: like.Allocatable},
				}}
			}
			cheap := group("cheap", 0.1)
			dear := group("dear", 0.3)
			cheap.SoldOut = true
			server := grpctest.Start(t, generation, cheap, dear)
			server.Do(func() { server.Lose["NodeGroupIncreaseSize"] = status.Error(codes.Unavailable, "lost") })
			runStandInKubelet(t, c, func(context.Context) (nodes []simcloud.Node, _ error) {
				server.Do(func() {
					for _, machine := range dear.Machines {
						nodes = append(nodes, standInNode(path.Base(machine.ID), machine.ID))
					}
				})
				return nodes, nil
			})
			waitTargets := func(want string) {
				t.Helper()
				testbed.Eventually(t, "the targets are "+want, func() (err error) {
					server.Do(func() { err = testbed.Equal(fmt.Sprint(cheap.Target, dear.Target), want) })
					return err
				})
			}

			c.Apply(cloudPool("general", "groups: {match: ['.*']}"))
			c.RunNeap("--cloud=externalgrpc", "--externalgrpc-config", server.ConfigFile, testbed.QuickTimers)
			c.Create(testbed.Deployment("web", 2, "1500m", "1Gi"))
			c.WaitReady("web", 2)
			waitTargets("0 2")

			nodes := c.Nodes()
			c.Scale("web", 0)
			waitTargets("0 0")
			c.WaitNodes(0)
			server.Do(func() {
				// Machines that failed have no node, and go by their ids.
				if len(server.Deleted) < 3 || !slices.Contains(server.Deleted, nodes[0].Name) || !slices.Contains(server.Deleted, nodes[1].Name) {
					t.Errorf("the server deleted %v, want the failed machines and both nodes by name", server.Deleted)
				}
			})
		})
	}
}
