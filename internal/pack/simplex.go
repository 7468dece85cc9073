package pack

import "math"

// program is a linear program that grows by columns: the cheapest mix of columns that supplies at
// least each row's need. It is solved by the revised simplex method on a dense inverse, which at a
// hundred-odd rows is quicker than anything sparse, and it resumes where it stopped when columns are added.
type program struct {
	rows    int
	columns []column
	// basis names the column of each row of the inverse, and level is how much of that column is used.
	basis   []int
	level   []float64
	inverse []float64
	// duals are the prices of the rows.
	duals   []float64
	scratch []float64
}

type column struct {
	cost    float64
	entries []entry
}

type entry struct {
	row    int
	amount float64
}

// newProgram starts from buying each row's need outright, at the given price for a unit. Those are
// the first columns; the next let a row be oversupplied. A negative need is a limit.
func newProgram(needs, outright []float64) *program {
	m := len(needs)
	lp := &program{
		rows: m, columns: make([]column, 2*m, 4*m), basis: make([]int, m), level: make([]float64, m),
		inverse: make([]float64, m*m), duals: make([]float64, m), scratch: make([]float64, m),
	}
	entries := make([]entry, 2*m)
	for r, need := range needs {
		entries[r] = entry{r, 1}
		entries[m+r] = entry{r, -1}
		lp.columns[r] = column{outright[r], entries[r : r+1]}
		lp.columns[m+r] = column{0, entries[m+r : m+r+1]}
		// Needs that differ a little keep the method from stalling on ties.
		lp.level[r] = math.Abs(need) * (1 + 1e-8*float64(1+r*37%101))
		if need >= 0 {
			lp.basis[r] = r
			lp.inverse[r*m+r] = 1
			lp.duals[r] = outright[r]
		} else {
			lp.basis[r] = m + r
			lp.inverse[r*m+r] = -1
		}
	}
	return lp
}

func (lp *program) reducedCost(c *column) float64 {
	cost := c.cost
	for _, e := range c.entries {
		cost -= lp.duals[e.row] * e.amount
	}
	return cost
}

func (lp *program) cost() float64 {
	cost := 0.0
	for r, c := range lp.basis {
		cost += lp.columns[c].cost * lp.level[r]
	}
	return cost
}

// optimise pivots until no column helps, and returns the work done.
func (lp *program) optimise() (work int) {
	for range 20 * (lp.rows + 5) {
		// Savings are compared for each unit of money, or large bins would always look best.
		typical := lp.cost()/float64(lp.rows)*1e-3 + 1e-300
		entering := -1
		best := -1e-7
		for i := range lp.columns {
			c := &lp.columns[i]
			if reduced, scale := lp.reducedCost(c), c.cost+typical*1e-2; reduced < best*scale {
				entering = i
				best = reduced / scale
			}
			work += 1 + len(c.entries)/3
		}
		if entering < 0 || !lp.pivot(entering) {
			break
		}
		work += lp.rows * lp.rows / 6
	}
	return work
}

func (lp *program) pivot(entering int) bool {
	m := lp.rows
	c := &lp.columns[entering]
	direction := lp.scratch
	leaving := -1
	step := math.Inf(1)
	for r := range m {
		row := lp.inverse[r*m : (r+1)*m]
		d := 0.0
		for _, e := range c.entries {
			d += row[e.row] * e.amount
		}
		direction[r] = d
		if d > 1e-9 && lp.level[r] < step*d {
			leaving = r
			step = lp.level[r] / d
		}
	}
	if leaving < 0 {
		return false
	}
	reduced := lp.reducedCost(c)
	pivotRow := lp.inverse[leaving*m : (leaving+1)*m]
	for k := range pivotRow {
		pivotRow[k] /= direction[leaving]
		lp.duals[k] += reduced * pivotRow[k]
	}
	for r, d := range direction {
		if r == leaving || math.Abs(d) < 1e-14 {
			continue
		}
		row := lp.inverse[r*m:][:len(pivotRow)]
		for k, x := range pivotRow {
			row[k] -= d * x
		}
		lp.level[r] = max(lp.level[r]-d*step, 0)
	}
	lp.basis[leaving] = entering
	lp.level[leaving] = step
	return true
}
