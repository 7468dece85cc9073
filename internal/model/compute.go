package model

// Work that is measured by clock rate asks for these, and not for CPU.
const (
	// MHz is the sum of the clock rates of a machine's cores.
	MHz Resource = "MHz"
	// Cores counts the cores that work can have to itself.
	Cores Resource = "cores"
)
