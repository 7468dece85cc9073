package model

import "testing"

func TestResolve(t *testing.T) {
	web := &Shape{Owner: "job/default/web"}
	api := &Shape{Owner: "job/shop/api"}
	cluster := Cluster{
		Pending: []*Pod{{Name: "default/web.app[1]", Shape: web}},
		Nodes: []*Node{{Name: "n1", Claim: "general-x", Pods: []*Pod{
			{Name: "default/web.app[0]-ab12cd34", UID: "ab12cd34-0000", Shape: web},
			{Name: "shop/api.app[0]-ab99cd34", UID: "ab99cd34-0000", Shape: api},
			{Name: "default/cart-1", Shape: &Shape{Owner: "deployment/default/cart"}},
			{Name: "shop/cart-1", Shape: &Shape{Owner: "deployment/shop/cart"}},
		}}},
	}
	for subject, want := range map[string]string{
		"pod/shop/cart-1":      "pod/shop/cart-1",
		"pod/cart-1":           "pod/default/cart-1",
		"shop/cart-1":          "pod/shop/cart-1",
		"Deployment/shop/cart": "pod/shop/cart-1",
		"deploy/shop/cart":     "pod/shop/cart-1",
		"deployment/cart":      "pod/default/cart-1",
		"api":                  "pod/shop/api.app[0]-ab99cd34",
		"n1":                   "node/n1",
		"node/general-x":       "node/n1",
		"nodeclaim/general-x":  "node/n1",
		"job/web":              "pod/default/web.app[1]",
		"job/shop/api":         "pod/shop/api.app[0]-ab99cd34",
		"alloc/ab12":           "pod/default/web.app[0]-ab12cd34",
		"alloc/web.app[0]":     "pod/default/web.app[0]-ab12cd34",
		"alloc/web.app[1]":     "pod/default/web.app[1]",
		"cart":                 "",
		"pod/a/b":              "",
		"node/":                "",
		"":                     "",
		"alloc/ab":             "",
		"alloc/":               "",
		"job/api":              "",
		"task/web":             "",
	} {
		if got, err := cluster.Resolve(subject); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", subject, got, err, want)
		}
	}
}
