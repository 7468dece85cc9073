package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// outputFlag is -o. Its first format, the default, is for people.
type outputFlag struct {
	format  string
	formats []string
}

func addOutputFlag(cmd *cobra.Command, formats ...string) *outputFlag {
	o := &outputFlag{format: formats[0], formats: formats}
	cmd.Flags().VarP(o, "output", "o", "one of "+strings.Join(formats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return o
}

func (o *outputFlag) String() string { return o.format }
func (o *outputFlag) Type() string   { return "format" }

func (o *outputFlag) Set(format string) error {
	o.format = strings.ToLower(format)
	if !slices.Contains(o.formats, o.format) {
		return fmt.Errorf("it must be one of %s", strings.Join(o.formats, ", "))
	}
	return nil
}

func (o *outputFlag) print(w io.Writer, value any, text func() string) (err error) {
	var data []byte
	switch o.format {
	case "json":
		return writeJSON(w, value)
	case "yaml":
		data, err = yaml.Marshal(value)
		if err != nil {
			return err
		}
	default:
		data = []byte(text())
	}
	_, err = w.Write(data)
	return err
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
