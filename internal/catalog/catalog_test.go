package catalog

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/neap/neap/cloud"
)

const (
	header = "name,arch,cpu,memory_mib,gpu,max_pods,zone,capacity_type,price\n"
	std2   = "std-2,amd64,1.93,6900,0,29,zone-a,on-demand,0.096\n"
)

func rewritten(t *testing.T, text string) string {
	t.Helper()
	types, err := Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return written(t, types)
}

func written(t *testing.T, types []cloud.MachineType) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, types); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReadsWhatSpreadsheetsSave(t *testing.T) {
	const clean = header + std2
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"mark and CRLF":  "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":         utf16,
		"tabs":           strings.ReplaceAll(clean, ",", "\t"),
		"decimal commas": strings.NewReplacer(",", ";", ".", ",").Replace(clean),
		"title":          "Prices \"as of\" May\n\n" + header + ",,,\n" + std2 + "\n",
		"notes":          "Notes," + header + "our usual size," + std2,
		"repeated row":   clean + std2,
		"typed by hand":  "Price, Zone, Name, Arch, CPU, Memory MiB, Max Pods,\n$0.096, zone-a, std-2, x86_64, 1.93, 6900, 29,\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got := rewritten(t, text); got != clean {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestOptionalColumnsSurvive(t *testing.T) {
	text := strings.TrimSuffix(header, "\n") + ",available,ephemeral_storage_mib,label:rack,label:tier,resource:hugepages-2Mi\n" +
		"big,arm64,8,32000,2,,a,reserved,0,3,1024,r1,gold,4Gi\n" +
		"big,arm64,8,32000,2,,b,spot,0.5,,1024,r2,gold,4Gi\n"
	if diff := cmp.Diff(text, rewritten(t, text)); diff != "" {
		t.Error(diff)
	}
	types, _ := Read(strings.NewReader(text))
	if big := types[0]; big.Labels["tier"] != "gold" || big.Offerings[1].Labels["rack"] != "r2" || big.Offerings[1].Available != nil {
		t.Errorf("got %+v", big)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	row := func(old, replacement string) string { return header + strings.Replace(std2, old, replacement, 1) }
	for text, want := range map[string]string{
		"":                         "no header row",
		header:                     "no rows",
		"name,arch,cpu\n":          `"memory_mib" is missing`,
		"availabl," + header:       `unknown column "availabl"`,
		"cpu," + header:            `"cpu" appears twice`,
		row("0.096", "NaN"):        "line 2: column price",
		row("0.096", "-1"):         "line 2: column price",
		row("0.096", "0,096"):      "under no column",
		row(",0.096", ""):          "column price: is empty",
		row("6900", "7.000"):       "thousands separator",
		row("29", "2.5"):           "not a whole number",
		row("on-demand", "cheap"):  "not on-demand, spot or reserved",
		row("std-2", "=1+1"):       "column name",
		row("0.096", "0.2") + std2: "line 3: std-2 (zone-a, on-demand) is listed in an earlier row",
		row("6900,0,29,zone-a", "1,0,9,b") + std2: "line 3: std-2 has another architecture or size",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestRefusesEndlessInput(t *testing.T) {
	if _, err := Read(endless{}); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func TestWritesNoFormula(t *testing.T) {
	types := Simulated()
	types[0].Labels["note"] = "=1+1"
	if err := Write(io.Discard, types); err == nil {
		t.Error("a formula was written")
	}
}

func TestSimulated(t *testing.T) {
	text := written(t, Simulated())
	for _, want := range []string{header + std2, ",spot,", ",arm64,", "gpu-8,amd64,7.915,28700,1,"} {
		if !strings.Contains(text, want) {
			t.Errorf("it lacks %q", want)
		}
	}
	if diff := cmp.Diff(text, rewritten(t, text)); diff != "" {
		t.Error(diff)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(header + std2))
	f.Add([]byte("name;arch;cpu;memory_mib;max_pods;zone;price;label:a;resource:b/c\nx;y;1,5;2;;z;0;v;1Ki\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if types, err := Read(bytes.NewReader(data)); err == nil && len(types[0].Offerings) == 0 {
			t.Error("a type has no offering")
		}
	})
}
