package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/provider/simkube"
)

const (
	stillServices    = 30
	swingingServices = 8
	// scaleEvery is the period of a HorizontalPodAutoscaler.
	scaleEvery = 15 * time.Second
	jobEvery   = 5 * time.Minute
	jobFor     = 100 * time.Second
	// podStart is how long a pod takes to become ready.
	podStart    = 5 * time.Second
	sampleEvery = 250 * time.Millisecond
)

// swingResult is what an ordinary half hour cost, in money and in harm.
type swingResult struct {
	Seed       uint64  `json:"seed"`
	Autoscaler string  `json:"autoscaler"`
	Bill       float64 `json:"bill"`
	Evictions  int     `json:"evictions"`
	// SecondsDown is summed over the services, each of which is down while it has no ready replica.
	SecondsDown float64 `json:"secondsDown"`
}

func (r swingResult) row() string {
	return fmt.Sprintf("%d\t%s\t%.3f\t%d\t%.0f s", r.Seed, r.Autoscaler, r.Bill, r.Evictions, r.SecondsDown)
}

// swinging is a service whose replicas follow a cosine.
type swinging struct {
	*appsv1.Deployment
	least, most  int
	period, peak time.Duration
}

func (s *swinging) replicasAt(elapsed time.Duration) int32 {
	height := (1 + math.Cos(2*math.Pi*float64(elapsed-s.peak)/float64(s.period))) / 2
	return int32(s.least) + int32(math.Round(height*float64(s.most-s.least)))
}

func drawService(random *rand.Rand, name string, replicas int32) *appsv1.Deployment {
	millicores := []int{100, 250, 250, 500, 500, 1000, 1000, 2000}[random.IntN(8)]
	mib := millicores << random.IntN(4)
	d := testbed.Deployment(name, replicas, fmt.Sprint(millicores, "m"), fmt.Sprint(mib, "Mi"))
	d.Spec.Template.Annotations = map[string]string{simkube.StartDelay: podStart.String()}
	return d
}

func drawSwing(random *rand.Rand) (services []*appsv1.Deployment, swings []*swinging) {
	for i := range stillServices {
		services = append(services, drawService(random, fmt.Sprint("still-", i), 1+random.Int32N(3)))
	}
	for i := range swingingServices {
		s := &swinging{least: 2 + random.IntN(4), period: time.Duration(6+random.IntN(10)) * time.Minute}
		s.most = s.least * (2 + random.IntN(2))
		s.peak = time.Duration(random.Int64N(int64(s.period)))
		s.Deployment = drawService(random, fmt.Sprint("swinging-", i), s.replicasAt(0))
		services = append(services, s.Deployment)
		swings = append(swings, s)
	}
	return services, swings
}

// periodicJob is one run of the job. The stand-in kubelet ends no pod, so the trial deletes the job once its time is up.
func periodicJob(run int) *batchv1.Job {
	d := testbed.Deployment("job", 0, "2", "4Gi")
	d.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("job-", run), Namespace: d.Namespace},
		Spec:       batchv1.JobSpec{Parallelism: new(int32(4)), Template: d.Spec.Template},
	}
}

// swing runs still services beside swinging ones and a periodic job. It measures from when all of them first serve.
func (t *trial) swing(ctx context.Context, name string) (swingResult, error) {
	r := swingResult{Seed: t.seed, Autoscaler: name}
	services, swings := drawSwing(rand.New(rand.NewPCG(t.seed, 1)))
	var evicted sync.Map
	if _, err := t.podCache.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, object any) {
		if pod := object.(*corev1.Pod); wasEvicted(pod) {
			evicted.Store(pod.UID, true)
		}
	}}); err != nil {
		return r, err
	}
	if _, _, err := t.grow(ctx, services); err != nil {
		return r, err
	}

	start := time.Now()
	demand := make(chan error, 1)
	go func() { demand <- t.followDemand(ctx, start, swings) }()
	for last := start; last.Sub(start) < t.swingFor && ctx.Err() == nil; {
		time.Sleep(sampleEvery)
		now := time.Now()
		r.Bill += t.hourlyCost() * now.Sub(last).Hours()
		r.SecondsDown += float64(t.down(services)) * now.Sub(last).Seconds()
		if now.Sub(start)/time.Minute > last.Sub(start)/time.Minute {
			log.Printf("seed %d, %s: %d nodes at %.3f an hour", t.seed, name, len(t.nodes()), t.hourlyCost())
		}
		last = now
	}
	for range evicted.Range {
		r.Evictions++
	}
	if t.controller.Exited() {
		return r, fmt.Errorf("%s has exited", name)
	}
	return r, <-demand
}

func wasEvicted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "EvictionByEvictionAPI"
	})
}

// followDemand plays the HorizontalPodAutoscalers and the CronJob.
func (t *trial) followDemand(ctx context.Context, start time.Time, swings []*swinging) error {
	var job *batchv1.Job
	for elapsed := scaleEvery; elapsed < t.swingFor; elapsed += scaleEvery {
		time.Sleep(time.Until(start.Add(elapsed)))
		for _, s := range swings {
			patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, s.replicasAt(elapsed))
			if err := t.Objects.Patch(ctx, s.DeepCopy(), client.RawPatch(types.MergePatchType, patch)); err != nil {
				return err
			}
		}
		var err error
		switch {
		case elapsed%jobEvery == 0:
			job = periodicJob(int(elapsed / jobEvery))
			err = t.Objects.Create(ctx, job)
		case job != nil && elapsed%jobEvery >= jobFor:
			err = t.Objects.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))
			job = nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// down counts the services that have no ready replica.
func (t *trial) down(services []*appsv1.Deployment) (down int) {
	serving := map[string]bool{}
	for _, pod := range t.pods() {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			serving[pod.Labels["app"]] = true
		}
	}
	for _, d := range services {
		if !serving[d.Name] {
			down++
		}
	}
	return down
}
