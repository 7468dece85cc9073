package simcloud

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/neap/neap/cloud"
)

// stock knows which offerings can be had.
type stock struct {
	offers map[cloud.Choice]offer
	// inUse counts the fleet's machines, stopping ones included.
	inUse     map[cloud.Choice]int
	shortages []Shortage
}

type offer struct {
	machine *cloud.MachineType
	cloud.Offering
}

func offersOf(catalog []cloud.MachineType) map[cloud.Choice]offer {
	offers := map[cloud.Choice]offer{}
	for i := range catalog {
		machine := &catalog[i]
		for _, o := range machine.Offerings {
			offers[cloud.Choice{MachineType: machine.Name, Zone: o.Zone, CapacityType: o.CapacityType}] = offer{machine, o}
		}
	}
	return offers
}

// choose returns the first of the choices that can be had.
func (st *stock) choose(choices []cloud.Choice, now time.Time) (cloud.Choice, *cloud.Error) {
	refusal := &cloud.Error{Kind: cloud.Invalid, Choices: choices, Message: "the catalog has no such offering"}
	for _, choice := range choices {
		o, ok := st.offers[choice]
		if !ok {
			continue
		}
		kind := st.shortage(choice, now)
		if kind == "" && (o.Available == nil || st.inUse[choice] < *o.Available) {
			return choice, nil
		}
		refusal.Kind = cmp.Or(kind, cloud.NoCapacity)
		refusal.Message = fmt.Sprintf("no more %s %s in %s", choice.CapacityType, choice.MachineType, choice.Zone)
	}
	return cloud.Choice{}, refusal
}

func (st *stock) shortage(choice cloud.Choice, now time.Time) cloud.ErrorKind {
	for _, s := range st.shortages {
		if s.Covers(choice) && (s.Until.IsZero() || now.Before(s.Until)) {
			return cmp.Or(s.Kind, cloud.NoCapacity)
		}
	}
	return ""
}

// refusal says why that many more machines cannot all be had from the choices, or is nil. It takes none.
func (st *stock) refusal(choices []cloud.Choice, count int, now time.Time) *cloud.Error {
	trial := stock{offers: st.offers, inUse: maps.Clone(st.inUse), shortages: st.shortages}
	for range count {
		choice, refusal := trial.choose(choices, now)
		if refusal != nil {
			return refusal
		}
		trial.inUse[choice]++
	}
	return nil
}
