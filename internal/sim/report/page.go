package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/neap/neap/internal/sim"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Parse(pageSource))

// The plotting area of a chart, in the units of its viewBox.
const plotWidth, plotHeight = 900.0, 170.0

type chart struct {
	Title          string
	Lines          []line
	XTicks, YTicks []tick
}

type line struct {
	Name, Class, Points string
}

type tick struct {
	At    float64
	Label string
}

// band is the time of a fault.
type band struct {
	X, Width        float64
	From, For, What string
}

// measure is one quantity of a Sample.
type measure struct {
	name, class string
	of          func(sim.Sample) float64
}

// WriteHTML writes the report as one page with no script, which loads nothing.
func (r Report) WriteHTML(out io.Writer) error {
	var bands []band
	for _, f := range r.Runs[0].Faults {
		from := time.Duration(f.At)
		length := time.Duration(f.For)
		bands = append(bands, band{X: r.x(from), Width: max(2, r.x(min(length, r.Duration-from))), From: Span(from), For: Span(length), What: f.String()})
	}
	return page.Execute(out, struct {
		Report
		Charts []chart
		Bands  []band
	}{r, []chart{
		r.chart("Cost per hour, in dollars",
			measure{"bill", "", func(s sim.Sample) float64 { return s.Hourly }},
			measure{"lower bound", "bound", func(s sim.Sample) float64 { return s.Bound }}),
		r.chart("Nodes", measure{"nodes", "", func(s sim.Sample) float64 { return float64(s.Nodes) }}),
		r.chart("Waiting pods", measure{"waiting", "", func(s sim.Sample) float64 { return float64(s.Waiting) }}),
		r.chart("Evictions so far", measure{"evictions", "", func(s sim.Sample) float64 { return float64(s.Evictions) }}),
		r.chart("Pods demanded", measure{"pods", "", func(s sim.Sample) float64 { return float64(s.Pods) }}),
	}, bands})
}

func (r Report) x(t time.Duration) float64 {
	return math.Round(10*plotWidth*float64(t)/float64(r.Duration)) / 10
}

func (r Report) chart(title string, measures ...measure) chart {
	top := 0.0
	for _, run := range r.Runs {
		for _, sample := range run.Series {
			for _, m := range measures {
				top = max(top, m.of(sample))
			}
		}
	}
	// Only money, the one chart of several measures, comes in fractions.
	if len(measures) == 1 || top == 0 {
		top = max(top, 4)
	}
	step := roundStep(top / 4)
	steps := int(math.Ceil(top / step))
	y := func(v float64) float64 { return plotHeight * (1 - v/(step*float64(steps))) }

	c := chart{Title: title, XTicks: r.timeTicks()}
	for i := range steps + 1 {
		v := step * float64(i)
		c.YTicks = append(c.YTicks, tick{y(v), strconv.FormatFloat(math.Round(v*1e6)/1e6, 'f', -1, 64)})
	}
	for i, run := range r.Runs {
		for _, m := range measures {
			var points strings.Builder
			for _, sample := range run.Series {
				fmt.Fprintf(&points, "%g,%.1f ", r.x(sample.At), y(m.of(sample)))
			}
			name := m.name
			if len(r.Runs) > 1 {
				name = run.Name + ": " + name
			}
			c.Lines = append(c.Lines, line{Name: name, Class: fmt.Sprintf("run%d %s", i, m.class), Points: points.String()})
		}
	}
	return c
}

// roundStep returns the least of 1, 2 and 5 times a power of ten that is no less than rough.
func roundStep(rough float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= rough {
			return factor * power
		}
	}
	return 10 * power
}

func (r Report) timeTicks() []tick {
	const most = 12
	step := time.Second
	for _, factor := range []time.Duration{5, 3, 4, 5, 2, 3, 2, 2, 3, 2, 2, 7, 5} {
		if r.Duration <= most*step {
			break
		}
		step *= factor
	}
	var ticks []tick
	for t := time.Duration(0); t <= r.Duration; t += step {
		ticks = append(ticks, tick{r.x(t), Span(t)})
	}
	return ticks
}
