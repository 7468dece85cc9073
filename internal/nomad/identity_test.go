package nomad

import (
	"testing"

	"github.com/neap/neap/internal/expect"
)

func TestWhichReleasesDrainForAWorkloadIdentity(t *testing.T) {
	for release, want := range map[string]bool{
		"1.6.3": false, "1.6.10": true, "1.7.6+ent": false, "1.7.7": true, "1.8.0-rc.1": true, "1.11.3": true, "2.0.0": true, "": true,
	} {
		c, _ := mockCluster(t, map[string]string{"agent/members": `{"Members": [{"Status": "alive", "Tags": {"build": "` + release + `"}}]}`})
		c.token.isIdentity = true
		expect.Equal(t, release, c.token.checkDrains(t.Context()) == nil, want)
	}
}
