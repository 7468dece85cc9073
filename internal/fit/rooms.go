package fit

import "iter"

const blockSize = 32

// room is the CPU and memory that a node has for new work, by requests alone; -1 if it takes none.
type room struct{ cpu, memory int64 }

func (r room) holds(need room) bool { return r.cpu >= need.cpu && r.memory >= need.memory }

func (r room) atLeast(other room) room {
	return room{max(r.cpu, other.cpu), max(r.memory, other.memory)}
}

// rooms lets a search for room skip full nodes without touching them.
type rooms struct {
	nodes []room
	// blocks holds, for each run of blockSize nodes, a room that none of them exceeds.
	blocks []room
}

func (r *rooms) update(n *Node) {
	if n.Index == len(r.nodes) {
		r.nodes = append(r.nodes, room{})
		if n.Index/blockSize == len(r.blocks) {
			r.blocks = append(r.blocks, room{})
		}
	}
	free := room{-1, -1}
	if !n.Closed && !n.Removed && n.Free[Slots] > 0 {
		free = room{max(n.Free[CPU]+n.assumed[CPU], 0), max(n.Free[Memory]+n.assumed[Memory], 0)}
	}
	r.nodes[n.Index] = free
	r.blocks[n.Index/blockSize] = r.blocks[n.Index/blockSize].atLeast(free)
}

// WithRoom yields, from index from on, the open nodes that have the CPU, memory and slot for a pod of
// the class. The loop's body may change the state.
func (s *State) WithRoom(c *Class, from int) iter.Seq[*Node] {
	need := c.need()
	return func(yield func(*Node) bool) {
		for block := from / blockSize; block*blockSize < len(s.nodes.all); block++ {
			if !s.nodes.rooms.blocks[block].holds(need) {
				continue
			}
			start := block * blockSize
			found := false
			most := room{-1, -1}
			for i := start; i < min(start+blockSize, len(s.nodes.all)); i++ {
				free := s.nodes.rooms.nodes[i]
				most = most.atLeast(free)
				if i >= from && free.holds(need) {
					found = true
					if !yield(s.nodes.all[i]) {
						return
					}
				}
			}
			if !found {
				s.nodes.rooms.blocks[block] = most
			}
		}
	}
}

// HasRoom reports whether WithRoom would yield the node.
func (s *State) HasRoom(c *Class, n *Node) bool { return s.nodes.rooms.nodes[n.Index].holds(c.need()) }

func (c *Class) need() room {
	return room{c.Request[CPU] - c.assumed[CPU], c.Request[Memory] - c.assumed[Memory]}
}
