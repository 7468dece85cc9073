package cli

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/web"
)

// controller runs a new engine for each term in which this process leads.
type controller struct {
	platform *orchestrator
	site     *web.Server
	options  engine.Options
	// engine is nil while another replica leads.
	engine atomic.Pointer[engine.Engine]
}

func (c *controller) run(ctx context.Context) error {
	if c.options.DryRun {
		return c.serve(ctx)
	}
	for log := c.options.Log; ctx.Err() == nil; {
		log.Info("standing for election")
		err := c.platform.lead(ctx, func(ctx context.Context) error {
			log.Info("leading")
			defer log.Info("no longer leading")
			return c.serve(ctx)
		})
		if errors.Is(err, engine.ErrDeposed) {
			log.Warn("another controller has written the ledger")
		} else if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

func (c *controller) serve(ctx context.Context) error {
	e := engine.New(c.options)
	c.engine.Store(e)
	defer c.engine.Store(nil)
	c.site.Watch(e)
	defer c.site.Watch(nil)
	return e.Run(ctx)
}
