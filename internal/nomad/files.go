package nomad

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// File is a job file, in UTF-8. JSON may hold several jobs, one after another or in a list.
type File struct {
	Name string
	Data []byte
}

// Limits on what a job file may ask for.
const (
	maxCount  = 100_000
	maxAmount = 1 << 30
)

var (
	hclJob  = regexp.MustCompile(`(?m)^\s*job\s+("[^"\n]*"|[\w-]+)\s*\{`)
	jsonJob = regexp.MustCompile(`(?i)"TaskGroups"\s*:`)
)

func hasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

func (f File) opensWith(bracket string) bool {
	return bytes.HasPrefix(bytes.TrimSpace(f.Data), []byte(bracket))
}

func (f File) isJSON() bool {
	return f.opensWith("{") || f.opensWith("[") || hasExtension(f.Name, ".json")
}

// IsJob reports whether a file is a Nomad job, in JSON or in HCL.
func IsJob(name string, data []byte) bool {
	if (File{name, data}).isJSON() {
		return jsonJob.Match(data) && !bytes.Contains(data, []byte(`"apiVersion"`))
	}
	return hasExtension(name, ".nomad") || !hasExtension(name, ".yaml", ".yml") && hclJob.Match(data)
}

// Read returns the cluster as it would be with the jobs in the files registered. With no address
// there is nothing but those jobs. It writes nothing.
func Read(ctx context.Context, options Options, files []File) (model.Cluster, adapter.Dialect, error) {
	m := newMirror(options)
	var server *api.Client
	if options.Address != "" {
		c, err := Connect(ctx, options)
		if err != nil {
			return model.Cluster{}, nil, err
		}
		m = c.mirror
		server = c.watcher.api
	}
	from := map[jobKey]string{}
	var all []*api.Job
	for _, file := range files {
		jobs, err := file.parse(server)
		if err != nil {
			return model.Cluster{}, nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		for _, job := range jobs {
			key := keyOf(job)
			admit(job)
			if err := check(job); err != nil {
				return model.Cluster{}, nil, fmt.Errorf("%s: job %q: %w", file.Name, key.id, err)
			}
			if earlier, twice := from[key]; twice {
				return model.Cluster{}, nil, fmt.Errorf("%s: job %s is also in %s", file.Name, key, earlier)
			}
			from[key] = file.Name
			all = append(all, job)
			m.change(func() { m.suppose(job) })
		}
	}
	if server == nil && len(m.pools.Config().Pools) == 0 {
		m.supposeImage(all)
	}
	// Whoever asks for a plan is not the autoscaler.
	m.self = self{}
	return m.View().Cluster, dialect{m}, nil
}

// parse takes nil if there is no server.
func (f File) parse(server *api.Client) ([]*api.Job, error) {
	if f.isJSON() {
		return parseJSON(bytes.TrimRight(f.Data, " \t\r\n"), f.opensWith("["))
	}
	if server == nil {
		return nil, errors.New("a job in HCL is parsed by a Nomad server: name one with --nomad, or pass what `nomad job run -output` prints")
	}
	job, err := server.Jobs().ParseHCL(string(f.Data), true)
	if status(err) == http.StatusForbidden {
		return nil, fmt.Errorf("the token lacks parse-job, which a job in HCL needs: %w", err)
	}
	return []*api.Job{job}, err
}

// jobDocument is a job, or a request to register one.
type jobDocument struct {
	api.Job
	Wrapped *api.Job `json:"Job"`
}

func parseJSON(text []byte, lists bool) ([]*api.Job, error) {
	var documents []jobDocument
	var err error
	for decoder := json.NewDecoder(bytes.NewReader(text)); err == nil && decoder.InputOffset() < int64(len(text)); {
		next := make([]jobDocument, 1)
		if lists {
			err = decoder.Decode(&next)
		} else {
			err = decoder.Decode(&next[0])
		}
		documents = append(documents, next...)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n")), err)
	}
	if err != nil {
		return nil, err
	}
	jobs := make([]*api.Job, len(documents))
	for i, document := range documents {
		jobs[i] = new(orElse(document.Wrapped, document.Job))
	}
	return jobs, nil
}

// check refuses what a server would refuse and a plan would misread.
func check(job *api.Job) error {
	switch kind := typeOf(job); {
	case keyOf(job).id == "":
		return errors.New("it has no ID")
	case len(present(job.TaskGroups)) == 0:
		return errors.New("it has no TaskGroups")
	case !slices.Contains([]string{api.JobTypeService, api.JobTypeBatch, api.JobTypeSystem, api.JobTypeSysbatch}, kind):
		return fmt.Errorf("the Type %q is not service, batch, system or sysbatch", kind)
	}
	names := map[string]bool{"": true}
	for _, group := range present(job.TaskGroups) {
		name := orElse(group.Name, "")
		if names[name] {
			return errors.New("each of its TaskGroups needs a Name of its own")
		}
		names[name] = true
		if err := checkGroup(group); err != nil {
			return fmt.Errorf("group %q: %w", name, err)
		}
	}
	return nil
}

func checkGroup(group *api.TaskGroup) error {
	if count := countOf(group); count < 0 || count > maxCount {
		return fmt.Errorf("the Count %d is not from 0 to %d", count, maxCount)
	}
	if len(present(group.Tasks)) == 0 {
		return errors.New("it has no Tasks")
	}
	amounts := []int{orElse(orElse(group.EphemeralDisk, api.EphemeralDisk{}).SizeMB, 0)}
	for _, task := range present(group.Tasks) {
		if task.Driver == "" {
			return fmt.Errorf("the task %q has no Driver", task.Name)
		}
		asked := orElse(task.Resources, api.Resources{})
		amounts = append(amounts, orElse(asked.CPU, 0), orElse(asked.Cores, 0), orElse(asked.MemoryMB, 0), orElse(asked.SecretsMB, 0))
		for _, device := range present(asked.Devices) {
			amounts = append(amounts, int(orElse(device.Count, 0)))
		}
	}
	if slices.Min(amounts) < 0 || slices.Max(amounts) > maxAmount {
		return fmt.Errorf("it asks for an amount that is not from 0 to %d", maxAmount)
	}
	return nil
}
