package sim

import (
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
)

// observer is an engine's Observer. It traces and checks each event, and passes all on to next, if that is set.
type observer struct {
	*process
	check *checker
	next  engine.Observer
}

// Event implements engine.Observer.
func (o *observer) Event(event effect.Event) {
	detail := event.Message
	if event.Reason != "" {
		detail = string(event.Reason) + ": " + detail
	}
	o.remark("  "+string(event.Kind), event.Object, detail)
	o.check.recorded(o.process, event)
	if o.next != nil {
		o.next.Event(event)
	}
}

// Effect implements engine.Observer.
func (o *observer) Effect(name string, took time.Duration, err error) {
	if o.next != nil {
		o.next.Effect(name, took, err)
	}
}
