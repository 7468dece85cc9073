package nomad

import (
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestMemoryMaxIsTheMemoryLimit(t *testing.T) {
	for _, test := range []struct {
		name, tasks    string
		request, limit int64
	}{
		{"none", `{"Resources": {"MemoryMB": 256}}`, 256, 0},
		{"one task", `{"Resources": {"MemoryMB": 256, "MemoryMaxMB": 12000}}`, 256, 12000},
		{"with secrets", `{"Resources": {"MemoryMB": 256, "MemoryMaxMB": 1000, "SecretsMB": 10}}`, 266, 1010},
		{"unlimited", `{"Resources": {"MemoryMB": 256, "MemoryMaxMB": -1}}`, 256, 0},
		{"beside tasks that name no maximum", `{"Resources": {"MemoryMB": 100, "MemoryMaxMB": 1000}},
			{"Resources": {"MemoryMB": 50, "MemoryMaxMB": -1}}, {}`, 450, 1350},
		{"the largest phase, and sidecars", `{"Resources": {"MemoryMB": 500, "MemoryMaxMB": 1000}},
			{"Resources": {"MemoryMB": 10, "MemoryMaxMB": 4000}, "Lifecycle": {"Hook": "prestart"}},
			{"Resources": {"MemoryMB": 20, "MemoryMaxMB": 200}, "Lifecycle": {"Hook": "prestart", "Sidecar": true}},
			{"Resources": {"MemoryMB": 10, "MemoryMaxMB": 3000}, "Lifecycle": {"Hook": "poststop"}}`, 520, 4200},
		{"within what another phase reserves", `{"Resources": {"MemoryMB": 500}},
			{"Resources": {"MemoryMB": 10, "MemoryMaxMB": 400}, "Lifecycle": {"Hook": "prestart"}}`, 500, 0},
	} {
		shape := shapeFrom(t, jobJSON(`, "Tasks": [`+test.tasks+`]`, ""))
		request := shape.Requests[model.Memory]
		if request != test.request*mebibyte || shape.MemoryLimit != test.limit*mebibyte {
			t.Errorf("%s: the request is %d MiB and the limit %d, want %d and %d",
				test.name, request/mebibyte, shape.MemoryLimit/mebibyte, test.request, test.limit)
		}
	}
}
