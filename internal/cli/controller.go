package cli

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/web"
)

// controller runs a new engine for each term in which this process leads.
type controller struct {
	platform *orchestrator
	site     *web.Server
	options  engine.Options
	dryRun   bool
	// running is nil while another replica leads.
	running atomic.Pointer[loop]
}

// loop is an engine.Engine or an engine.Shadow.
type loop interface {
	web.Source
	Run(ctx context.Context) error
}

func (c *controller) run(ctx context.Context) error {
	if c.dryRun {
		return c.serve(ctx, engine.NewShadow(c.options))
	}
	for log := c.options.Log; ctx.Err() == nil; {
		log.Info("standing for election")
		err := c.platform.lead(ctx, func(ctx context.Context) error {
			log.Info("leading")
			defer log.Info("no longer leading")
			return c.serve(ctx, engine.New(c.options))
		})
		if errors.Is(err, adapter.ErrDeposed) {
			log.Warn("another controller has written the ledger")
		} else if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

func (c *controller) serve(ctx context.Context, l loop) error {
	c.running.Store(&l)
	defer c.running.Store(nil)
	c.site.Watch(l)
	defer c.site.Watch(nil)
	return l.Run(ctx)
}

// status returns nil while another replica leads.
func (c *controller) status() *engine.Status {
	if l := c.running.Load(); l != nil {
		return (*l).Status()
	}
	return nil
}
