package gce

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/groupcloud"
	"github.com/neap/neap/internal/provider/jsonapi"
	"github.com/neap/neap/internal/provider/memo"
)

// computeSKUs is Compute Engine's price list in Cloud Billing.
const computeSKUs = "services/6F81-5844-456A/skus"

// priceSource reads the region's list prices in dollars, and keeps them for a while. Spot prices change at most once a day.
type priceSource struct {
	in *project
	// given, if set, takes the place of Cloud Billing.
	given groupcloud.PriceOf
	rates memo.Cache[rates]
}

func newPriceSource(in *project, opts Options) *priceSource {
	s := &priceSource{in: in, rates: memo.Cache[rates]{TTL: 6 * time.Hour, Stale: opts.Log}}
	if opts.Prices != nil {
		s.given = groupcloud.Given(opts.Prices)
	}
	return s
}

// priced gives the prices of one type, with whatever GPUs are attached to it.
type priced func(machineType) groupcloud.PriceOf

func (s *priceSource) read(ctx context.Context) (priced, error) {
	if s.given != nil {
		return func(machineType) groupcloud.PriceOf { return s.given }, nil
	}
	list, err := s.rates.Get(ctx, "prices", s.readRates)
	if err != nil {
		return nil, fmt.Errorf("reading prices (enable the Cloud Billing API, or give --catalog): %w", err)
	}
	return func(t machineType) groupcloud.PriceOf {
		return func(choice cloud.Choice) float64 { return list.price(t, choice.CapacityType) }
	}, nil
}

type sku struct {
	Description    string
	Category       struct{ UsageType string }
	ServiceRegions []string
	PricingInfo    []struct {
		PricingExpression struct {
			TieredRates []struct {
				UnitPrice struct {
					Units int64 `json:"units,string"`
					Nanos int64
				}
			}
		}
	}
}

// rates are the prices of the parts of a machine. Google sells cores, memory, GPUs and local disks, and no whole machines.
type rates map[part]float64

type part struct {
	// of is a series, with " custom" for its custom types, or the words of a GPU's name. It is "" for a local disk.
	of       string
	unit     string
	capacity cloud.CapacityType
}

const (
	unitCore = "Core"
	unitRAM  = "Ram"
	unitGPU  = "GPU"
	unitSSD  = "Storage"
)

func (s *priceSource) readRates(ctx context.Context) (rates, error) {
	list := rates{}
	request := jsonapi.Request{Path: computeSKUs, Query: url.Values{"currencyCode": {"USD"}, "pageSize": {"5000"}}}
	err := eachPage(ctx, s.in.billing, request, func(some page[[]sku]) {
		for _, sku := range some.SKUs {
			p, ok := sku.part()
			if !ok || !slices.Contains(sku.ServiceRegions, s.in.region) || len(sku.PricingInfo) == 0 {
				continue
			}
			// A first tier may be free.
			for _, tier := range sku.PricingInfo[0].PricingExpression.TieredRates {
				list[p] = max(list[p], float64(tier.UnitPrice.Units)+float64(tier.UnitPrice.Nanos)/1e9)
			}
		}
	})
	return list, err
}

var (
	// Nothing but its description says what a SKU is for. Any other word, as in "Sole Tenancy" or "Extended", marks other terms.
	seriesSKU = regexp.MustCompile(`^(?:(?:Spot )?Preemptible )?(?:([A-Z][0-9]\w*) )?(?:AMD |Arm |Predefined )*(Custom |Compute optimized |Memory-optimized )?(?:Instance )?(Core|Ram) running in `)
	gpuSKU    = regexp.MustCompile(`^(Nvidia [\w ]+) GPU (?:attached to (?:Spot )?[Pp]reemptible VMs )?running in `)
	ssdSKU    = regexp.MustCompile(`^SSD backed Local Storage(?: attached to (?:Spot )?[Pp]reemptible VMs)?(?: (?:running )?in |$)`)
)

func (s sku) part() (part, bool) {
	capacity, sold := map[string]cloud.CapacityType{"OnDemand": cloud.OnDemand, "Preemptible": cloud.Spot}[s.Category.UsageType]
	if strings.Contains(s.Description, "Preemptible") {
		capacity = cloud.Spot
	}
	if gpu := gpuSKU.FindStringSubmatch(s.Description); gpu != nil {
		return part{gpuWords(gpu[1]), unitGPU, capacity}, sold
	}
	words := seriesSKU.FindStringSubmatch(s.Description)
	if words == nil {
		return part{"", unitSSD, capacity}, sold && ssdSKU.MatchString(s.Description)
	}
	// The first series of each kind goes by the kind alone.
	series := cmp.Or(strings.ToLower(words[1]), map[string]string{"Custom ": "n1", "Compute optimized ": "c2", "Memory-optimized ": "m1"}[words[2]])
	if words[2] == "Custom " {
		series += " custom"
	}
	return part{series, words[3], capacity}, sold
}

// gpuWords is the same for "Nvidia Tesla A100 80GB" and "nvidia-a100-80gb".
func gpuWords(name string) string {
	words := strings.Fields(strings.NewReplacer("-", " ", "tesla", "").Replace(strings.ToLower(name)))
	slices.Sort(words)
	return strings.Join(words, " ")
}

// price returns 0 unless every part of the machine has a price.
func (r rates) price(t machineType, capacity cloud.CapacityType) float64 {
	const (
		ssdGiB        = 375
		hoursPerMonth = 730
	)
	series := seriesOf(t.Name)
	cores := float64(t.CPUs)
	switch size := t.Name[strings.LastIndex(t.Name, "-")+1:]; {
	case size == "ext", series == "z3":
		// Extended memory has a rate of its own, and Z3 has far larger disks.
		return 0
	case t.SharedCPU:
		cores = map[string]float64{"micro": 0.25, "small": 0.5, "medium": 1}[size]
	case strings.HasPrefix(t.Name, "a3-megagpu"):
		series = "a3plus"
	case strings.HasPrefix(t.Name, "a3-ultragpu"):
		series = "a3ultra"
	case strings.Contains(t.Name, "custom-") && r[part{series + " custom", unitCore, capacity}] > 0:
		series += " custom"
	}
	amounts := map[part]float64{{series, unitCore, capacity}: cores, {series, unitRAM, capacity}: float64(t.MemoryMiB) / 1024}
	for _, a := range t.Accelerators {
		amounts[part{gpuWords(a.Type), unitGPU, capacity}] += float64(a.Count)
	}
	if n := t.LocalSSDs.PartitionCount; n > 0 {
		amounts[part{"", unitSSD, capacity}] = float64(n) * ssdGiB / hoursPerMonth
	}
	var micros float64
	for p, amount := range amounts {
		if r[p]*amount == 0 {
			return 0
		}
		// Whole numbers add up to the same in any order.
		micros += math.Round(r[p] * amount * 1e6)
	}
	return micros / 1e6
}
