package aws

import "testing"

func TestTypesShareTheQuotasThatEC2GivesThem(t *testing.T) {
	for quota, types := range map[string][]string{
		"Standard": {"m7i.large", "c7gn.xlarge", "im4gn.large", "is4gen.large", "d3en.xlarge", "h1.2xlarge", "t4g.nano", "z1d.large"},
		"G and VT": {"g6e.xlarge", "gr6.4xlarge", "vt1.3xlarge"},
		"P":        {"p5.48xlarge", "p6-b200.48xlarge"},
		"X":        {"x2gd.medium"},
		"INF":      {"inf2.xlarge"},
		"TRN":      {"trn1.2xlarge"},
		"U":        {"u-6tb1.56xlarge", "u7i-12tb.224xlarge"},
	} {
		for _, name := range types {
			if got := new(provider).QuotaOf(name); got != quota {
				t.Errorf("%s counts against %s, want %s", name, got, quota)
			}
		}
	}
}
