package pack

// vector holds the four scarcest dimensions, which guide the search. Any others only constrain it.
// Whole amounts up to 2^53 are exact in a float64.
type vector struct{ a, b, c, d float64 }

func (v vector) within(w vector) bool { return v.a <= w.a && v.b <= w.b && v.c <= w.c && v.d <= w.d }
func (v vector) dot(w vector) float64 { return v.a*w.a + v.b*w.b + v.c*w.c + v.d*w.d }
func (v vector) array() [4]float64    { return [4]float64{v.a, v.b, v.c, v.d} }

func (v vector) plus(w vector, n float64) vector {
	return vector{v.a + n*w.a, v.b + n*w.b, v.c + n*w.c, v.d + n*w.d}
}

func (v vector) inverse() vector {
	return vector{1 / (v.a + tiny), 1 / (v.b + tiny), 1 / (v.c + tiny), 1 / (v.d + tiny)}
}

// peak is the largest of v's products with w.
func (v vector) peak(w vector) float64 {
	return larger(larger(v.a*w.a, v.b*w.b), larger(v.c*w.c, v.d*w.d))
}

// larger is max without its care for NaN and signed zeros, which the inner loops cannot afford.
func larger(x, y float64) float64 {
	if x > y {
		return x
	}
	return y
}

// amount is a size or a capacity.
type amount struct {
	vector
	more []float64
}

func (a *amount) fits(capacity *amount) bool {
	if !a.within(capacity.vector) {
		return false
	}
	for d, size := range a.more {
		if size > capacity.more[d] {
			return false
		}
	}
	return true
}

func (a *amount) add(other *amount, n int) {
	a.vector = a.plus(other.vector, float64(n))
	for d, size := range other.more {
		a.more[d] += size * float64(n)
	}
}

func (a *amount) at(d int) float64 {
	if d < 4 {
		return a.array()[d]
	}
	return a.more[d-4]
}
