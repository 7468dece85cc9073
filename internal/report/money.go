package report

import (
	"math"
	"strconv"
	"strings"
)

const hoursPerMonth = 730

func hourly(amount float64) string { return money(amount, 3) }

func monthly(amount float64) string { return money(amount*hoursPerMonth, 0) }

func money(amount float64, decimals int) string {
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(math.Abs(amount), 'f', decimals, 64), ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		whole = whole[:i] + "," + whole[i:]
	}
	spelled := strings.TrimSuffix("$"+whole+"."+fraction, ".")
	if amount < 0 && strings.ContainsAny(spelled, "123456789") {
		return "-" + spelled
	}
	return spelled
}

// signedChange spells a saving as what it does to a month's bill.
func signedChange(saving float64) string {
	if saving < 0 {
		return "+" + monthly(-saving)
	}
	return monthly(-saving)
}
