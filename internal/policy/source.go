package policy

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	prommodel "github.com/prometheus/common/model"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
	"github.com/neap/neap/nodepool"
)

var errNoSamples = errors.New("the query returned nothing")

// allocatedQuery asks what percentage of a resource is allocated on some nodes.
type allocatedQuery struct {
	memory bool
	// among is nil for the nodes of the policy's own pool.
	among nodepool.Identifier
}

var allocatedSyntax = regexp.MustCompile(`^(?:node_)?percentage-allocated_(cpu|memory)(?:/(.+))?$`)

func (r *reader) allocatedQuery(text string) allocatedQuery {
	parts := allocatedSyntax.FindStringSubmatch(text)
	if parts == nil {
		r.fail(fmt.Errorf("the source %s answers percentage-allocated_cpu and percentage-allocated_memory, not %q", SourceNomad, text))
		return allocatedQuery{}
	}
	q := allocatedQuery{memory: parts[1] == "memory"}
	if class, old := strings.CutSuffix(parts[2], "/class"); old {
		q.among = nodepool.ByClass(class)
	} else if parts[2] != "" {
		config := map[string]string{}
		for pair := range strings.SplitSeq(parts[2], ",") {
			key, escaped, paired := strings.Cut(pair, "=")
			value, err := url.QueryUnescape(escaped)
			if !paired || err != nil || key == "" {
				r.fail(fmt.Errorf("%q in the query is not KEY=VALUE", pair))
			}
			r.oneOf("a key in the query", key, "node_class", "datacenter", "node_pool")
			config[key] = value
		}
		q.among, _ = nodepool.FromConfig(config) // A missing key has been reported above.
	}
	return q
}

// serving nodes are those that a metric is spread over.
func serving(node *model.Node) bool { return node.State == model.Ready && !node.Cordoned }

// measure answers from the engine's own view, so it needs no request and works on Kubernetes too.
func (q allocatedQuery) measure(nodes []*model.Node, pool string) ([]float64, error) {
	var used, total int64
	for _, node := range nodes {
		member := node.Pool == pool
		if q.among != nil {
			labels := node.Labels
			member = q.among.IsPoolMember(&api.NodeListStub{
				NodeClass: labels[nomad.LabelClass], Datacenter: labels[nomad.LabelDatacenter], NodePool: labels[nomad.LabelNodePool],
			})
		}
		if !member || !serving(node) {
			continue
		}
		resource := model.CPU
		if q.memory {
			resource = model.Memory
		} else if node.Allocatable[model.MHz] > 0 {
			resource = model.MHz
		}
		total += node.Allocatable[resource]
		for _, pod := range node.Pods {
			if !pod.Terminating {
				used += pod.Shape.Requests[resource]
			}
		}
	}
	if total == 0 {
		return nil, errNoSamples
	}
	return []float64{100 * float64(used) / float64(total)}, nil
}

// maxPoints is under the 11,000 that Prometheus allows a series in one answer.
const maxPoints = 10_000

// ask samples a range once a second, as Nomad Autoscaler does: within_bounds_trigger counts those samples.
func ask(ctx context.Context, server promv1.API, check *Check, now time.Time) ([]float64, error) {
	var answer prommodel.Value
	var err error
	if end := now.Add(-check.offset); check.window == 0 {
		answer, _, _, err = server.Query(ctx, check.Query, end)
	} else {
		step := max(time.Second, check.window/maxPoints)
		answer, _, _, err = server.QueryRange(ctx, check.Query, promv1.Range{Start: end.Add(-check.window), End: end, Step: step})
	}
	if err != nil {
		return nil, err
	}
	var samples []float64
	series := 1
	switch answer := answer.(type) {
	case *prommodel.Scalar:
		samples = append(samples, float64(answer.Value))
	case prommodel.Vector:
		series = len(answer)
		for _, sample := range answer {
			samples = append(samples, float64(sample.Value))
		}
	case prommodel.Matrix:
		series = len(answer)
		for _, stream := range answer {
			for _, point := range stream.Values {
				samples = append(samples, float64(point.Value))
			}
		}
	}
	if series > 1 {
		return nil, fmt.Errorf("the query returned %d series, and must return one", series)
	}
	if len(samples) == 0 {
		return nil, errNoSamples
	}
	if newest := samples[len(samples)-1]; math.IsNaN(newest) || math.IsInf(newest, 0) {
		return nil, fmt.Errorf("the query returned %v", newest)
	}
	return samples, nil
}
