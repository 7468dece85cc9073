package cloud

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestASecretIsNeitherPrintedNorEncoded(t *testing.T) {
	req := LaunchRequest{IntroductionToken: "hunter2"}
	var out strings.Builder
	for _, value := range []any{req, &req, req.IntroductionToken} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q\n", value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("launch", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("launch", "value", value)
		if err := json.NewEncoder(&out).Encode(value); err != nil {
			t.Fatal(err)
		}
	}
	if strings.Contains(out.String(), "hunter2") {
		t.Error(out.String())
	}
}
