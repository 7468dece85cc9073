package inventory

import (
	"fmt"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Introduces reports whether the pool's machines need an introduction token.
func (p *Pool) Introduces() bool { return p.Spec.Nomad != nil && p.Spec.Nomad.IntroductionToken }

// introductionObjection says why a machine of the pool would not get the token that it needs, or returns nil.
func (p *Pool) introductionObjection(group string) *model.Blocker {
	if group != "" && p.Introduces() {
		return p.noCarrier("a group starts its machines by itself")
	}
	return p.uncarried
}

// checkIntroduction follows resolveClass, as the class says what a machine is told.
func (p *Pool) checkIntroduction(provider cloud.Provider) {
	if !p.Introduces() {
		return
	}
	carrier, able := provider.(cloud.IntroductionCarrier)
	if !able {
		p.uncarried = p.noCarrier(fmt.Sprintf("the %s provider cannot hand one to a machine", provider.Name()))
	} else if err := carrier.CheckIntroduction(p.Cloud); err != nil {
		p.uncarried = p.noCarrier(err.Error())
	}
}

func (p *Pool) noCarrier(cause string) *model.Blocker {
	return &model.Blocker{
		Reason: model.OfferingUnavailable, Object: "nodepool/" + p.Name, Detail: "has nomad.introductionToken, but " + cause,
		Remedy: "remove the field, and have each machine fetch a token as it boots",
	}
}
