package userdata

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
)

const (
	// introductionPlaceholder is how custom user data asks for the introduction token.
	introductionPlaceholder = "{{neap.introductionToken}}"
	// stateDir is where the Nomad bootstrap has a client with a token keep its state. An agent looks for the token
	// there, and the image's own folder is not known. In the agent's environment the token would pass to tasks, and
	// in /etc to their chroots.
	stateDir = "/var/lib/neap-nomad"
)

// CheckIntroduction says why a class's user data would not hold an introduction token. Its bootstrap must be filled in.
func CheckIntroduction(class *v1alpha1.AWSNodeClassSpec) error {
	if class.Bootstrap != v1alpha1.BootstrapNomad && !strings.Contains(class.UserData, introductionPlaceholder) {
		return fmt.Errorf("userData lacks %s", introductionPlaceholder)
	}
	return nil
}

// nomadConfig returns an agent's JSON configuration, in base64 because its values are free text.
func (n *Node) nomadConfig() string {
	type join struct {
		RetryJoin []string `json:"retry_join"`
	}
	var agent struct {
		Datacenter string `json:"datacenter,omitempty"`
		Client     struct {
			Enabled bool              `json:"enabled"`
			Class   string            `json:"node_class,omitempty"`
			Pool    string            `json:"node_pool,omitempty"`
			Meta    map[string]string `json:"meta"`
			Join    *join             `json:"server_join,omitempty"`
			State   string            `json:"state_dir,omitempty"`
		} `json:"client"`
	}
	meta := maps.Clone(n.Labels)
	take := func(key string) string {
		delete(meta, key)
		return n.Labels[key]
	}
	agent.Datacenter = take("node.datacenter")
	agent.Client.Class = take("node.class")
	agent.Client.Pool = take("node.pool")
	agent.Client.Enabled = true
	agent.Client.Meta = meta
	if len(n.Class.Nomad.Servers) > 0 {
		agent.Client.Join = &join{n.Class.Nomad.Servers}
	}
	if n.IntroductionToken != "" && n.Class.Bootstrap == v1alpha1.BootstrapNomad {
		agent.Client.State = stateDir
	}
	text, _ := json.Marshal(agent) // it holds only strings
	return base64.StdEncoding.EncodeToString(text)
}

// nomadScript names its file to sort last, as Nomad lets a later file override an earlier one.
func (n *Node) nomadScript() part {
	return lastScript(fmt.Sprintf(`#!/bin/sh
set -eu
dir=%s
mkdir -p "$dir"
echo %s | base64 -d > "$dir/zz-neap.json"
%ssystemctl enable nomad
systemctl restart --no-block nomad
`, quote(path.Clean(cmp.Or(n.Class.Nomad.ConfigDir, "/etc/nomad.d"))), n.nomadConfig(), n.introductionLines()))
}

// introductionLines leave the token where only the unit's user, who is root unless it names one, can read it.
func (n *Node) introductionLines() string {
	if n.IntroductionToken == "" {
		return ""
	}
	return fmt.Sprintf(`state=%s
mkdir -p "$state"
chmod 700 "$state"
echo %s > "$state/intro_token.jwt"
user=$(systemctl show --property User nomad | cut -d= -f2)
chown -R "${user:-0}" "$state"
`, stateDir, quote(string(n.IntroductionToken)))
}
