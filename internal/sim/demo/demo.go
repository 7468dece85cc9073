// Package demo plays a built-in scenario against the wall clock, for a person to watch.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/sim"
	"github.com/neap/neap/internal/sim/report"
	"github.com/neap/neap/internal/sim/scenario"
	"github.com/neap/neap/internal/web"
)

//go:embed demo.yaml
var source []byte

// frame is the wall time between two looks at the cluster.
const frame = 200 * time.Millisecond

// Options say where and how the demo is shown.
type Options struct {
	Out io.Writer
	// Terminal returns the size of Out, and false if it cannot be redrawn.
	Terminal func() (columns, rows int, ok bool)
	Color    bool
	// Duration is by the wall clock; 0 means until the context ends.
	Duration time.Duration
	// Speed is how many times faster than the wall clock simulated time passes.
	Speed int
	// Site is the dashboard, which is being served at Address.
	Site    *web.Server
	Address string
}

// show is a demo in progress. It is the engine's Observer.
type show struct {
	Options
	world *sim.World
	// history has one sample for each frame, and news the latest events worth telling.
	history []sim.Sample
	news    []string
	// printed is the last state that a line of plain output gave.
	printed sim.Sample

	launched, removed int
}

// Run plays the demo until its duration is over or the context ends.
func Run(ctx context.Context, options Options) error {
	s, err := scenario.Parse("demo.yaml", source, nil)
	if err != nil {
		return err
	}
	d := &show{Options: options}
	d.world, err = sim.New(s, sim.Options{Seed: s.Seed, Observer: d})
	if err != nil {
		return err
	}
	defer d.world.Close()
	d.Site.Watch(d.world.Engine())
	if d.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.Duration)
		defer cancel()
	}

	if _, _, live := d.Terminal(); live {
		fmt.Fprint(d.Out, clearScreen)
	} else {
		fmt.Fprintf(d.Out, "%s\nDashboard: %s\n", d.title(), d.Address)
	}
	ticker := time.NewTicker(frame)
	defer ticker.Stop()
	for ctx.Err() == nil {
		d.world.Advance(frame * time.Duration(d.Speed))
		if err := d.draw(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	last := d.world.Sample()
	_, err = fmt.Fprintf(d.Out, "\nIn %s of simulated time Neap launched %d machines, gave back %d and moved %d pods.\nTry it on your own manifests: neap plan -f PATH\n",
		report.Span(last.At), d.launched, d.removed, last.Evictions)
	return err
}

func (d *show) title() string {
	return fmt.Sprintf("Neap demo: the real engine on a simulated cluster and cloud, at %d× speed", d.Speed)
}

// draw redraws a terminal. Anywhere else it prints the news, and the totals when they have moved.
func (d *show) draw() error {
	now := d.world.Sample()
	if columns, rows, live := d.Terminal(); live {
		d.history = append(d.history, now)
		if len(d.history) > sparkCells*framesPerCell {
			d.history = d.history[framesPerCell:]
		}
		d.news = d.news[max(0, len(d.news)-newsLines):]
		_, err := io.WriteString(d.Out, d.screen(columns, rows))
		return err
	}
	lines := d.news
	d.news = nil
	if was := d.printed; now.Nodes != was.Nodes || now.Waiting != was.Waiting || now.At-was.At >= 5*time.Minute {
		d.printed = now
		lines = append(lines, fmt.Sprintf("%s  %-9s %d nodes, %d pods, %d waiting, cost %.2f/h, lower bound %.2f/h",
			stamp(now.At), "cluster", now.Nodes, now.Pods, now.Waiting, now.Hourly, now.Bound))
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(d.Out, line); err != nil {
			return err
		}
	}
	return nil
}

func stamp(at time.Duration) string {
	seconds := int(at.Seconds())
	return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
}

var headlines = map[effect.EventKind]string{
	effect.MachineLaunched: "launched", effect.NodeReady: "ready", effect.ScaleDown: "removing", effect.Terminated: "gone",
	effect.ScaleUpFailed: "refused", effect.ScaleDownFailed: "kept",
}

// Event implements engine.Observer.
func (d *show) Event(event effect.Event) {
	d.Site.Event(event)
	switch event.Kind {
	case effect.MachineLaunched:
		d.launched++
	case effect.Terminated:
		d.removed++
	}
	if headline, ok := headlines[event.Kind]; ok {
		d.news = append(d.news, fmt.Sprintf("%s  %-9s %s: %s", stamp(d.world.Sample().At), headline, event.Object, event.Message))
	}
}

// Effect implements engine.Observer.
func (d *show) Effect(name string, took time.Duration, err error) { d.Site.Effect(name, took, err) }
