package userdata

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/neap/neap/api/v1alpha1"
)

func TestTheNomadScriptLeavesTheTokenWhereTheAgentLooks(t *testing.T) {
	dir := t.TempDir()
	class := &v1alpha1.AWSNodeClassSpec{Bootstrap: v1alpha1.BootstrapNomad}
	class.Nomad.ConfigDir = dir
	node := Node{Class: class, Nomad: true, IntroductionToken: "a.b.c"}
	systemctl := "systemctl() { echo User=" + strconv.Itoa(os.Geteuid()) + "; }\n"
	script := strings.ReplaceAll(node.nomadScript().body, stateDir, dir+stateDir)
	if output, err := exec.Command("/bin/sh", "-c", systemctl+script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	config, err := os.ReadFile(filepath.Join(dir, "zz-neap.json"))
	must(t, err)
	var agent struct {
		Client struct {
			State string `json:"state_dir"`
		} `json:"client"`
	}
	must(t, json.Unmarshal(config, &agent))
	equal(t, "the token is in the configuration", strings.Contains(string(config), "a.b.c"), false)
	token, err := os.ReadFile(filepath.Join(dir, agent.Client.State, "intro_token.jwt"))
	must(t, err)
	equal(t, "the token", string(token), "a.b.c\n")
	state, err := os.Stat(filepath.Join(dir, agent.Client.State))
	must(t, err)
	equal(t, "the folder's mode", state.Mode().Perm(), 0o700)
}
