package model

import "testing"

func TestPodFor(t *testing.T) {
	web := &Shape{Owner: "job/default/web"}
	api := &Shape{Owner: "job/shop/api"}
	cluster := Cluster{
		Pending: []*Pod{{Name: "default/web.app[1]", Shape: web}},
		Nodes: []*Node{{Pods: []*Pod{
			{Name: "default/web.app[0]-ab12cd34", UID: "ab12cd34-0000", Shape: web},
			{Name: "shop/api.app[0]-ab99cd34", UID: "ab99cd34-0000", Shape: api},
		}}},
	}
	for subject, want := range map[string]string{
		"pod/a/b":          "a/b",
		"job/web":          "default/web.app[1]",
		"job/shop/api":     "shop/api.app[0]-ab99cd34",
		"alloc/ab12":       "default/web.app[0]-ab12cd34",
		"alloc/web.app[0]": "default/web.app[0]-ab12cd34",
		"alloc/web.app[1]": "default/web.app[1]",
		"alloc/ab":         "",
		"alloc/":           "",
		"job/api":          "",
		"task/web":         "",
	} {
		if got, err := cluster.PodFor(subject); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", subject, got, err, want)
		}
	}
}
