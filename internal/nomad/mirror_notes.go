package nomad

import "maps"

// notesVersion is what to give replaceNotes for a listing that begins now.
func (m *mirror) notesVersion() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.noteWrites
}

// replaceNotes takes a listing of all notes, unless this process has written one since it began.
func (m *mirror) replaceNotes(listed map[note]bool, version uint64) {
	m.change(func() {
		if m.noteWrites != version || maps.Equal(m.notes, listed) {
			return
		}
		m.notes = listed
		for _, client := range m.clients {
			client.node = nil
		}
	})
}

// putNote records that this process has written or deleted a note.
func (m *mirror) putNote(n note, exists bool) {
	m.change(func() {
		m.noteWrites++
		delete(m.notes, n)
		if exists {
			m.notes[n] = true
		}
		if client := m.clients[n.id]; client != nil {
			client.node = nil
		}
	})
}

func (m *mirror) hasNote(n note) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.notes[n]
}

// orphanedNotes are those on clients that Nomad has forgotten.
func (m *mirror) orphanedNotes() []note {
	m.mu.Lock()
	defer m.mu.Unlock()
	var orphans []note
	for n := range m.notes {
		if m.clients[n.id] == nil {
			orphans = append(orphans, n)
		}
	}
	return orphans
}
