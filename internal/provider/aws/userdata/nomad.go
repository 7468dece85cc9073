package userdata

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
)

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
systemctl enable nomad
systemctl restart --no-block nomad
`, quote(path.Clean(cmp.Or(n.Class.Nomad.ConfigDir, "/etc/nomad.d"))), n.nomadConfig()))
}
