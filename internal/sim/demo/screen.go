package demo

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim"
)

const (
	clearScreen = "\x1b[H\x1b[2J"
	cursorHome  = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"

	newsLines = 5
	// A sparkline has up to sparkCells cells, each for framesPerCell frames.
	sparkCells, framesPerCell = 48, 8
)

// The SGR codes that the screen uses.
const (
	bold, dim                = "1", "2"
	red, green, yellow, cyan = "31", "32", "33", "36"
)

func (d *show) paint(code, s string) string {
	if !d.Color {
		return s
	}
	return "\x1b[" + code + "m" + s + "\x1b[0m"
}

// screen returns what redraws the whole terminal. It never scrolls it.
func (d *show) screen(columns, rows int) string {
	now := d.history[len(d.history)-1]
	gauge := func(name, value, color string, of func(sim.Sample) float64) string {
		return fmt.Sprintf("%-8s %s %s", name, d.paint(bold, fmt.Sprintf("%-21s", value)), d.paint(color, d.sparkline(min(sparkCells, columns-32), of)))
	}
	lines := []string{
		d.paint(bold, d.title()),
		d.paint(dim, fmt.Sprintf("%s simulated · dashboard at %s · Ctrl-C stops", stamp(now.At), d.Address)),
		"",
		gauge("Pods", fmt.Sprint(now.Pods), cyan, func(s sim.Sample) float64 { return float64(s.Pods) }),
		gauge("Waiting", fmt.Sprint(now.Waiting), yellow, func(s sim.Sample) float64 { return float64(s.Waiting) }),
		gauge("Nodes", fmt.Sprint(now.Nodes), cyan, func(s sim.Sample) float64 { return float64(s.Nodes) }),
		gauge("Cost/h", fmt.Sprintf("%.2f (bound %.2f)", now.Hourly, now.Bound), green, func(s sim.Sample) float64 { return s.Hourly }),
		"",
	}
	lines = append(lines, d.nodeTable(min(16, max(2, rows-len(lines)-newsLines-3)))...)
	lines = append(lines, "")
	for _, item := range d.news {
		lines = append(lines, d.paint(dim, item))
	}
	var screen strings.Builder
	screen.WriteString(cursorHome)
	for _, line := range lines[:max(0, min(len(lines), rows-1))] {
		screen.WriteString(text.Trim(line, columns-1) + clearLine + "\n")
	}
	return screen.String() + clearBelow
}

// sparkline draws the highest value of each stretch of recent history.
func (d *show) sparkline(cells int, of func(sim.Sample) float64) string {
	var values []float64
	for stretch := range slices.Chunk(d.history, framesPerCell) {
		values = append(values, of(slices.MaxFunc(stretch, func(a, b sim.Sample) int { return cmp.Compare(of(a), of(b)) })))
	}
	values = values[max(0, len(values)-max(1, cells)):]
	bars := []rune(" ▁▂▃▄▅▆▇")
	top := max(slices.Max(values), 1e-9)
	var line []rune
	for _, value := range values {
		line = append(line, bars[int(math.Ceil(value/top*float64(len(bars)-1)))])
	}
	return string(line)
}

// nodeTable returns a header and exactly that many rows, so that what is below it stays in place.
func (d *show) nodeTable(rows int) []string {
	const format = "%-14s %-7s %-9s %6s %4s %-10s %-10s %s"
	var nodes []*model.Node
	if status := d.world.Engine().Status(); status != nil {
		nodes = slices.Clone(status.Nodes)
	}
	// Nodes that are coming or going are the ones to watch.
	rank := map[model.NodeState]int{model.Ready: 1}
	slices.SortStableFunc(nodes, func(a, b *model.Node) int { return cmp.Compare(rank[a.State], rank[b.State]) })
	lines := []string{d.paint(dim, fmt.Sprintf(format, "NODE", "TYPE", "TERMS", "COST/H", "PODS", "CPU", "MEMORY", "STATE"))}
	for i, node := range nodes {
		if i == rows-1 && len(nodes) > rows {
			lines = append(lines, d.paint(dim, fmt.Sprintf("and %d more", len(nodes)-i)))
			break
		}
		lines = append(lines, fmt.Sprintf(format, text.Trim(node.Name, 14), node.InstanceType, node.CapacityType,
			fmt.Sprintf("%.3f", node.Price), fmt.Sprint(len(node.Pods)), d.fullness(node, model.CPU), d.fullness(node, model.Memory), d.state(node)))
	}
	return append(lines, make([]string, rows+1-len(lines))...)
}

func (d *show) fullness(node *model.Node, resource model.Resource) string {
	const cells = 10
	var used int64
	for _, pod := range node.Pods {
		used += pod.Shape.Requests[resource]
	}
	full := min(cells, int(math.Round(cells*float64(used)/float64(max(1, node.Allocatable[resource])))))
	return d.paint(cyan, strings.Repeat("■", full)) + d.paint(dim, strings.Repeat("·", cells-full))
}

func (d *show) state(node *model.Node) string {
	switch node.State {
	case model.Ready:
		return d.paint(green, "ready")
	case model.Upcoming:
		return d.paint(yellow, "booting")
	case model.Closing, model.Leaving:
		return d.paint(red, strings.ToLower(string(node.State)+" "+string(node.Going)))
	}
	return d.paint(red, "unready")
}
