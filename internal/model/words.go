package model

import "strconv"

// Counted puts a number before a noun that takes an s in the plural.
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}
