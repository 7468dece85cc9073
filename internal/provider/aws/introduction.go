package aws

import (
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/aws/userdata"
)

// CheckIntroduction leaves a class that is wrong in other ways to the catalog, which says more.
func (l *launcher) CheckIntroduction(pool cloud.Pool) error {
	if !l.nomad {
		return errors.New("its machines do not join Nomad")
	}
	if c, err := decodeClass(pool.Class, l.nomad); err == nil {
		if err := userdata.CheckIntroduction(&c.AWSNodeClassSpec); err != nil {
			return fmt.Errorf("in %s %s, %w", classKind, c.name, err)
		}
	}
	return nil
}

// introducingUserData returns what a fleet gives its instances in the place of their templates' user data, or nil
// if they need no token. In a template, the token would call for a new one at each launch, and be kept with it.
func (l *launcher) introducingUserData(req cloud.LaunchRequest) (*string, error) {
	if req.IntroductionToken == "" {
		return nil, nil
	}
	// Under Nomad, user data depends on nothing that is resolved, so it follows from the stored request.
	c, err := decodeClass(req.Pool.Class, l.nomad)
	if err != nil {
		return nil, err
	}
	node := c.node(req, l.nomad)
	node.IntroductionToken = req.IntroductionToken
	text, err := node.Render()
	if err != nil {
		return nil, err
	}
	return new(base64.StdEncoding.EncodeToString([]byte(text))), nil
}
