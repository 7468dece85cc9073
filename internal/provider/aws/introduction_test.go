package aws

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/expect"
)

const nomadClass = baseClass + "images: [{id: ami-x86_64-standard-1}]\n"

func introduced(t *testing.T, p *provider, class, token string) cloud.LaunchRequest {
	t.Helper()
	req := cloud.LaunchRequest{
		Token: token, Pool: poolOf(t, class), Count: 2, Choices: []cloud.Choice{largeA},
		Introduce: true, IntroductionToken: cloud.Secret("secret-" + token),
	}
	var err error
	req.Prepared, err = p.Prepare(t.Context(), req)
	expect.Must(t, err)
	return req
}

func TestAnIntroductionTokenIsInTheFleetsUserDataAlone(t *testing.T) {
	const field = "LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateSpecificationUserData"
	holdsSecret := func(encoded string) bool {
		text, err := base64.StdEncoding.DecodeString(encoded)
		expect.Must(t, err)
		return strings.Contains(string(text), "secret-")
	}
	for _, class := range []string{nomadClass, nomadClass + "bootstrap: Custom\nuserData: join {{neap.introductionToken}}"} {
		s := newStub(t)
		p := s.open(Options{Nomad: true})
		expect.Must(t, p.CheckIntroduction(poolOf(t, class)))
		for i, token := range []string{"one", "two"} {
			req := introduced(t, p, class, token)
			_, err := p.Launch(t.Context(), req)
			expect.Must(t, err)
			fleet := s.requests("CreateFleet")[i]
			expect.Equal(t, "in the fleet's user data", holdsSecret(fleet.Get(field)), true)
			expect.Equal(t, "in its tags or its order", strings.Contains(fleet.Encode()+string(req.Prepared), "secret-"), false)
		}
		templates := s.requests("CreateLaunchTemplate")
		expect.Equal(t, "templates", len(templates), 1)
		expect.Equal(t, "in the template", holdsSecret(templates[0].Get("LaunchTemplateData.UserData")), false)
	}
}

func TestAnotherIntroductionTokenLaunchesNothingMore(t *testing.T) {
	s := newStub(t)
	first := s.open(Options{Nomad: true})
	req := introduced(t, first, nomadClass, "one")
	s.do(func() { s.lagging = true })
	s.fail("CreateFleet", lost, lost, lost)
	try := func(p *provider, req cloud.LaunchRequest) string {
		started, err := p.Launch(t.Context(), req)
		return fmt.Sprint(len(started), " ", kind(err))
	}
	expect.Equal(t, "the first try", try(first, req), "0 open")

	successor := s.open(Options{Nomad: true})
	changed := req
	changed.IntroductionToken = "another"
	expect.Equal(t, "a successor, while lists lag", try(successor, changed), "0 open")
	expect.Equal(t, "the same leader", try(first, req), "2 none")
	s.do(func() {
		for _, instance := range s.instances {
			instance.hidden = false
		}
	})
	expect.Equal(t, "a successor, in the end", try(successor, changed), "2 none")
	expect.Equal(t, "instances running", s.running(), 2)
}

func TestCustomUserDataMustAskForTheIntroductionToken(t *testing.T) {
	err := newStub(t).open(Options{Nomad: true}).CheckIntroduction(poolOf(t, nomadClass+"bootstrap: Custom\nuserData: join"))
	expect.Equal(t, "the refusal", fmt.Sprint(err), "in AWSNodeClass default, userData lacks {{neap.introductionToken}}")
}
