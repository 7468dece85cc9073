package aws

import (
	"cmp"
	_ "embed" // for the tables below
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"sync"
)

var (
	//go:embed data/branch-interfaces.csv
	branchTable string
	//go:embed data/list-prices.csv
	priceTable string
)

// readTable panics on a malformed table, which is a fault of the build.
func readTable(text string) (header []string, rows [][]string) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comment = '#'
	all, err := reader.ReadAll()
	if err != nil {
		panic(err)
	}
	return all[0], all[1:]
}

// branchInterfaces has, by type, how many pods can have a security group of their own. Of a type that
// it lacks, the planner learns from the first real node.
var branchInterfaces = sync.OnceValue(func() map[string]int32 {
	counts := map[string]int32{}
	_, rows := readTable(branchTable)
	for _, row := range rows {
		count, _ := strconv.ParseInt(row[1], 10, 32)
		for family := range strings.FieldsSeq(row[2]) {
			counts[family+"."+row[0]] = int32(count)
		}
	}
	return counts
})

func inGovCloud(region string) bool { return strings.HasPrefix(region, "us-gov-") }

// builtInPrices returns the on-demand prices of a region, or else of one that bills in the same currency, and which region's they are.
func builtInPrices(region string) (byType map[string]float64, of string) {
	header, rows := readTable(priceTable)
	area, _, _ := strings.Cut(region, "-")
	of = region
	if !slices.Contains(header, region) {
		of = cmp.Or(map[string]string{"cn": "cn-north-1"}[area], "us-east-1")
	}
	column := slices.Index(header, of)
	byType = map[string]float64{}
	for _, row := range rows {
		if price := parsePrice(row[column]); price > 0 {
			byType[row[0]] = price
		}
	}
	return byType, of
}

// ListPrices returns, by type, the built-in prices on demand in us-east-1. They are in dollars, and only an estimate for anywhere else.
func ListPrices() map[string]float64 {
	byType, _ := builtInPrices("us-east-1")
	return byType
}
