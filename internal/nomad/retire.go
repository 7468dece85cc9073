package nomad

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// Retirer leaves requests to replace clients. It reads no more than the clients that it is asked about.
type Retirer struct {
	api     *api.Client
	vars    variables
	mirror  *mirror
	clients *clientReader
	notes   *notes
}

// NewRetirer makes no request.
func NewRetirer(options Options) (*Retirer, error) {
	server, err := NewAPI(options.Address)
	if err != nil {
		return nil, err
	}
	return newRetirer(server, options.Name), nil
}

func newRetirer(server *api.Client, cluster string) *Retirer {
	m := newMirror(Options{})
	// Whoever retires a client is not the autoscaler.
	m.self = self{}
	vars := variablesOf(server, cluster)
	return &Retirer{api: server, vars: vars, mirror: m, clients: &clientReader{api: server, mirror: m}, notes: &notes{vars: vars, mirror: m}}
}

// Retire asks that a client be replaced, or takes that back, and returns the client as it was.
// The request is in the client's meta or, as only the client itself can change that, in a note.
func (r *Retirer) Retire(ctx context.Context, name string, retire bool) (*model.Node, error) {
	id, err := r.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := r.notes.list(ctx); err != nil {
		return nil, err
	}
	info, client, err := r.clients.readExisting(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", name, err)
	}
	before := r.mirror.freshNode(client, nil)
	noted := r.mirror.hasNote(note{retired, id})
	switch {
	case before.State == model.Ready:
		var had bool
		had, err = r.setMeta(ctx, id, retire)
		before.Retiring = had || noted
	case retire:
		err = r.leaveNote(ctx, id)
	case info.Meta[metaRetire] == "true":
		err = errors.New("it is out of reach, and " + metaRetire + " can be unset only on a client that runs")
	}
	if err == nil && noted && !retire {
		err = r.notes.remove(ctx, note{retired, id})
	}
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", name, err)
	}
	return before, nil
}

// find returns the id of the one client that has that name, that name followed by the start of its id, or that id.
func (r *Retirer) find(ctx context.Context, name string) (string, error) {
	stubs, _, err := r.api.Nodes().List(query(ctx, ""))
	if err != nil {
		return "", fmt.Errorf("list nodes: %w", err)
	}
	var id string
	var namesakes []string
	for _, stub := range stubs {
		unique := stub.Name + "-" + shortID(stub.ID)
		if name == stub.Name || name == unique || name == stub.ID {
			id = stub.ID
			namesakes = append(namesakes, unique)
		}
	}
	switch len(namesakes) {
	case 0:
		return "", fmt.Errorf("no client is named %s", name)
	case 1:
		return id, nil
	default:
		return "", fmt.Errorf("several clients are named %s; give one of %s", name, strings.Join(namesakes, ", "))
	}
}

// setMeta reports whether the client had the request. It asks the client, as servers hear of a change only seconds later.
func (r *Retirer) setMeta(ctx context.Context, id string, retire bool) (had bool, err error) {
	meta := r.api.Nodes().Meta()
	current, err := meta.Read(id, query(ctx, ""))
	if err != nil {
		return false, fmt.Errorf("read its meta: %w", err)
	}
	had = current.Meta[metaRetire] == "true"
	if had == retire {
		return had, nil
	}
	var value *string
	if retire {
		value = new("true")
	}
	if _, err := meta.Apply(&api.NodeMetaApplyRequest{NodeID: id, Meta: map[string]*string{metaRetire: value}}, query(ctx, "")); err != nil {
		return had, fmt.Errorf("change its meta: %w", err)
	}
	return had, nil
}

// leaveNote refuses to leave one where no controller would look.
func (r *Retirer) leaveNote(ctx context.Context, id string) error {
	ledger, err := r.vars.read(ctx, ledgerPath)
	if err != nil {
		return err
	}
	if ledger == nil {
		return fmt.Errorf("it is out of reach, and the token sees no controller's state in %s; give the controller's --cluster-name and NOMAD_NAMESPACE", r.vars.root)
	}
	return r.notes.add(ctx, note{retired, id})
}
