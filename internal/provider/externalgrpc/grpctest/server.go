// Package grpctest is a server of Cluster Autoscaler's external provider protocol, for tests. It
// behaves as that project's example server does in front of a typical cloud.
package grpctest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/internal/expect"
)

// Group is a group and its machines. Of the options, it can set only the unneeded time.
type Group struct {
	Name             string
	Min, Max, Target int
	Template         *corev1.Node
	Price            float64
	Unneeded         time.Duration
	// SoldOut makes new machines fail, and Withheld keeps them from being listed at all.
	SoldOut, Withheld bool
	Machines          []Machine
}

// Machine is an entry in a group's list.
type Machine struct {
	ID     string
	Failed bool
}

// Server holds groups. Its other exported fields may be used only within Do.
type Server struct {
	// ConfigFile is a client's configuration, for mutual TLS.
	ConfigFile string

	Groups []*Group
	// Refuse answers a method with an error. Lose does so once, after carrying it out.
	Refuse, Lose map[string]error
	// Deleted holds the names of the nodes that were deleted.
	Deleted []string
	// Delay is how long each call takes. MostAtOnce is how many have been under way together.
	Delay      time.Duration
	MostAtOnce int

	mu         sync.Mutex
	generation Generation
	schema     protoreflect.FileDescriptor
	made       int
	underWay   int
}

// Start serves the groups on loopback until the test ends.
func Start(t testing.TB, generation Generation, groups ...*Group) *Server {
	schema, err := generation.schema()
	expect.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.Must(t, err)
	dir := t.TempDir()
	s := &Server{
		ConfigFile: filepath.Join(dir, "config.yaml"), Groups: groups, Refuse: map[string]error{}, Lose: map[string]error{},
		generation: generation, schema: schema,
	}
	for _, g := range groups {
		s.fill(g)
	}
	expect.Must(t, os.WriteFile(s.ConfigFile, fmt.Appendf(nil, "address: %s\ncacert: %s/cert.pem\ncert: %[2]s/cert.pem\nkey: %[2]s/key.pem\ngrpc_timeout: 30s\n", listener.Addr(), dir), 0o600))
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(certify(t, dir))), grpc.UnknownServiceHandler(s.serve))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return s
}

// Do runs f while no call is served.
func (s *Server) Do(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *Server) fill(g *Group) {
	for ; len(g.Machines) < g.Target && !g.Withheld; s.made++ {
		g.Machines = append(g.Machines, Machine{ID: fmt.Sprintf("test://machine-%d", s.made), Failed: g.SoldOut})
	}
}

type node struct{ ProviderID, Name string }

// request has the fields of every request.
type request struct {
	ID         string
	Delta      int
	Node       node
	Nodes      []node
	Start, End struct{ Seconds json.Number }
	Options    object
}

// object is a message in JSON.
type object = map[string]any

func (s *Server) serve(_ any, stream grpc.ServerStream) error {
	path, _ := grpc.MethodFromServerStream(stream)
	method := strings.TrimPrefix(path, "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/")
	types, known := methods[method]
	if !known {
		return status.Error(codes.Unimplemented, path)
	}
	in := dynamicpb.NewMessage(s.schema.Messages().ByName(types[0]))
	out := dynamicpb.NewMessage(s.schema.Messages().ByName(types[1]))
	var req request
	if err := errors.Join(stream.RecvMsg(in), json.Unmarshal([]byte(protojson.Format(in)), &req)); err != nil {
		return err
	}
	var delay time.Duration
	s.Do(func() {
		s.underWay++
		s.MostAtOnce = max(s.MostAtOnce, s.underWay)
		delay = s.Delay
	})
	time.Sleep(delay)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.underWay--
	if err := s.Refuse[method]; err != nil {
		return err
	}
	reply, err := s.answer(method, req)
	if lost := s.Lose[method]; lost != nil {
		delete(s.Lose, method)
		return lost
	}
	if err != nil {
		return err
	}
	text, err := json.Marshal(reply)
	err = errors.Join(err, protojson.Unmarshal(text, out))
	if err != nil {
		return err
	}
	return stream.SendMsg(out)
}

func (s *Server) answer(method string, req request) (object, error) {
	var groups []object
	for _, g := range s.Groups {
		described := object{"id": g.Name, "min": g.Min, "max": g.Max, "debug": "text"}
		groups = append(groups, described)
		switch {
		case g.Name == req.ID:
			return s.answerFor(g, method, req)
		case method == "NodeGroupForNode" && slices.Contains(g.Machines, Machine{ID: req.Node.ProviderID}):
			return object{"group": described}, nil
		case method == "PricingNodePrice" && g.Template != nil && g.Template.Name == req.Node.Name:
			start, noStart := req.Start.Seconds.Float64()
			end, noEnd := req.End.Seconds.Float64()
			return object{"price": g.Price * (end - start) / 3600}, errors.Join(noStart, noEnd)
		}
	}
	replies := map[string]object{
		"Refresh": {}, "NodeGroups": {"groups": groups}, "NodeGroupForNode": {"group": object{}},
		"GPULabel": {"label": "example.com/gpu"}, "GetAvailableGPUTypes": {"types": []object{{"key": "big"}, {"key": "small"}}},
	}
	if reply, ok := replies[method]; ok {
		return reply, nil
	}
	return nil, fmt.Errorf("there is no group %q", req.ID)
}

func (s *Server) answerFor(g *Group, method string, req request) (object, error) {
	switch method {
	case "NodeGroupTargetSize":
		return object{"size": g.Target}, nil
	case "NodeGroupNodes":
		var members []object
		for _, m := range g.Machines {
			state := object{"state": 1, "fault": object{}}
			if m.Failed {
				state = object{"state": 2, "fault": object{"code": "STOCKOUT", "text": "sold out", "class": 1}}
			}
			members = append(members, object{"id": m.ID, "status": state})
		}
		return object{"members": members}, nil
	case "NodeGroupTemplateNodeInfo":
		if g.Template == nil {
			return nil, status.Error(codes.Unimplemented, "no template")
		}
		data, err := g.Template.Marshal()
		return object{"node": data}, err
	case "NodeGroupGetOptions":
		if req.Options["unneeded"] == nil {
			return nil, errors.New("the defaults are missing")
		}
		if g.Unneeded > 0 {
			req.Options["unneeded"] = map[Generation]object{Old: {"nanos": g.Unneeded}, New: {"seconds": g.Unneeded.Seconds()}}[s.generation]
		}
		return object{"options": req.Options}, nil
	case "NodeGroupIncreaseSize":
		if req.Delta <= 0 || g.Target+req.Delta > g.Max {
			return nil, errors.New("the increase is out of bounds")
		}
	case "NodeGroupDecreaseTargetSize":
		if req.Delta >= 0 || g.Target+req.Delta < len(g.Machines) {
			return nil, errors.New("the decrease would delete machines")
		}
	case "NodeGroupDeleteNodes":
		req.Delta = -len(req.Nodes)
		if g.Target+req.Delta < g.Min {
			return nil, errors.New("the group is at its minimum")
		}
		for _, n := range req.Nodes {
			g.Machines = slices.DeleteFunc(g.Machines, func(m Machine) bool { return m.ID == n.ProviderID })
			s.Deleted = append(s.Deleted, n.Name)
		}
	}
	g.Target += req.Delta
	s.fill(g)
	return object{}, nil
}
