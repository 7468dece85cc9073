package kube

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/model"
)

// overstay is how long past its grace period a pod is waited for. After that, its kubelet has
// killed it or is dead, and only a finalizer or the node's own removal will end it.
const overstay = time.Minute

// drain is one step of a drain.
type drain struct {
	*Cluster
	engine.DrainRequest
	progress engine.DrainProgress
	now      time.Time
	// overdue forced drains wait for nothing that they can do without.
	overdue bool
	// surged are the Deployments whose second pod this step found ready.
	surged []*appsv1.Deployment
}

// tenant is a pod that has to leave.
type tenant struct {
	*model.Pod
	source *corev1.Pod
}

// Drain implements engine.Cluster.
func (c *Cluster) Drain(ctx context.Context, req engine.DrainRequest) (engine.DrainProgress, error) {
	node, pods, err := c.read(ctx, req.Node)
	if err != nil {
		return engine.DrainProgress{}, err
	}
	d := &drain{Cluster: c, DrainRequest: req, now: time.Now()}
	d.overdue = req.Force && d.now.After(req.Deadline)
	if !node.Spec.Unschedulable {
		// Someone has lifted the cordon, and what is evicted could come straight back.
		return d.progress, c.Mark(ctx, req.Node, model.Closed)
	}
	alive := c.translator.Node(node).State == model.Ready
	tenants, residents := d.sort(pods, alive)

	if !req.Force {
		for _, pod := range tenants {
			d.checkGuards(pod.Pod)
		}
		if len(d.progress.Blockers) > 0 {
			return d.progress, nil
		}
	}
	ordinary := slices.ContainsFunc(tenants, func(pod tenant) bool { return !pod.Shape.Critical() })
	var errs []error
	for _, pod := range tenants {
		switch {
		case pod.Terminating:
			d.waitFor(model.PodTerminating, "pod/"+pod.Name, "the pod is still stopping")
		case len(req.Only) > 0 && !slices.Contains(req.Only, pod.Name):
		case !pod.Shape.Critical() || !ordinary || d.overdue:
			errs = append(errs, d.move(ctx, pod))
		}
	}
	if req.Surge {
		errs = append(errs, d.settleSurges(ctx, tenants))
	}
	if len(tenants) == 0 && alive && !d.overdue {
		d.checkVolumes(node, residents)
	}
	err = errors.Join(errs...)
	d.progress.Done = err == nil && len(tenants) == 0 && len(d.progress.Blockers) == 0
	return d.progress, err
}

// sort parts the pods that the drain waits for, in the order of their eviction, from those that go with the machine.
func (d *drain) sort(pods []corev1.Pod, alive bool) (tenants []tenant, residents []*model.Pod) {
	began, _ := d.drains.LoadOrStore(d.Node.UID, d.now.Truncate(time.Second))
	for i := range pods {
		source := &pods[i]
		pod := d.translator.Pod(source)
		switch {
		case pod.Shape.Daemon:
			residents = append(residents, pod)
		case pod.Terminating && (!alive && d.Force || d.now.Sub(source.DeletionTimestamp.Time) > overstay):
		case d.Force && ignoresCordon(pod) && !pod.Created.Before(began.(time.Time)):
			// Its like would come back for ever. A drain by choice is undone at its deadline instead.
			residents = append(residents, pod)
		default:
			tenants = append(tenants, tenant{pod, source})
		}
	}
	slices.SortStableFunc(tenants, func(a, b tenant) int { return model.LargestFirst(a.Shape, b.Shape) })
	return tenants, residents
}

func ignoresCordon(pod *model.Pod) bool {
	return slices.ContainsFunc(pod.Shape.Tolerations, func(t model.Toleration) bool {
		return t.Tolerates(model.Taint{Key: model.TaintUnschedulable, Effect: model.NoSchedule})
	})
}

func (d *drain) waitFor(reason model.Reason, object, detail string) {
	d.progress.Blockers = append(d.progress.Blockers, model.Blocker{Reason: reason, Object: object, Detail: detail})
}

// checkGuards looks at a pod as it is now: it may have gained a protection since the node was chosen.
func (d *drain) checkGuards(pod *model.Pod) {
	guards, object := pod.Shape.Guards, "pod/"+pod.Name
	localStorage, systemPods := true, true
	if d.Pool != nil {
		protect := d.Pool.Spec.Disruption.Protect
		localStorage, systemPods = protect.LocalStorage == nil || *protect.LocalStorage, protect.SystemPods == nil || *protect.SystemPods
	}
	switch {
	case pod.Terminating:
	case guards.Pinned != "":
		d.waitFor(model.NotSafeToEvictAnnotation, object, "the pod has the annotation "+guards.Pinned)
	case d.now.Before(pod.ProtectedUntil):
		d.waitFor(model.NotSafeToEvictAnnotation, object, "the pod is protected until "+pod.ProtectedUntil.Format(time.RFC3339))
	case guards.RunToCompletion:
		d.waitFor(model.BlockedByOnCompletionPod, object, "the pod is to be left to finish")
	case pod.Shape.Priority < d.options.ExpendableBelow:
	case guards.Bare:
		d.waitFor(model.NotReplicated, object, "nothing would start the pod again")
	case guards.LocalStorage != "" && localStorage:
		d.waitFor(model.LocalStorageRequested, object, "the data in volume "+guards.LocalStorage+" would be lost")
	case guards.System && systemPods && d.budgetOf(pod) == "":
		d.waitFor(model.UnmovableKubeSystemPod, object, "the pod is in kube-system, and no PodDisruptionBudget covers it")
	}
}

// budgetOf returns the name of a disruption budget that covers the pod, if any does.
func (d *drain) budgetOf(pod *model.Pod) string {
	for _, budget := range d.View().Budgets {
		if budget.Selector.Matches(pod.Shape, nil) {
			return budget.Name
		}
	}
	return ""
}

// move evicts a pod, if it may go now.
func (d *drain) move(ctx context.Context, pod tenant) error {
	// Nothing would be bought for the second pod of an expendable one.
	if d.Surge && !d.overdue && pod.Shape.Priority >= d.options.ExpendableBelow {
		if covered, err := d.surge(ctx, pod); err != nil || !covered {
			return err
		}
	}
	options := metav1.NewPreconditionDeleteOptions(pod.UID)
	// The client would otherwise sit out the ten seconds that a budget without a fresh status asks for, ten times over.
	err := d.client.CoreV1().RESTClient().Post().Namespace(pod.source.Namespace).Resource("pods").Name(pod.source.Name).
		SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.source.Namespace, Name: pod.source.Name}, DeleteOptions: options}).
		Do(ctx).Error()
	// A pod under two budgets is refused with status 500, and a webhook may refuse with any.
	refused := apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
	if refused && d.Force {
		err, refused = d.client.CoreV1().Pods(pod.source.Namespace).Delete(ctx, pod.source.Name, *options), false
	}
	switch budget := d.budgetOf(pod.Pod); {
	case err == nil:
		d.progress.Evicted = append(d.progress.Evicted, pod.Pod)
	case refused && budget != "":
		d.waitFor(model.NotEnoughPdb, "poddisruptionbudget/"+budget, "pod "+pod.Name+": "+err.Error())
	case refused:
		d.waitFor(model.EvictionRefused, "pod/"+pod.Name, err.Error())
	case !errors.Is(goneOrReplaced(err), engine.ErrGone):
		return err
	}
	return nil
}

// checkVolumes waits for the volumes of the pods that left: until one is detached, its pod cannot
// start elsewhere, and a machine that is terminated first holds on to it for minutes.
func (d *drain) checkVolumes(node *corev1.Node, residents []*model.Pod) {
	for _, attached := range node.Status.VolumesAttached {
		driver, id, isCSI := strings.Cut(strings.TrimPrefix(string(attached.Name), "kubernetes.io/csi/"), "^")
		if isCSI && !slices.ContainsFunc(residents, func(pod *model.Pod) bool {
			return slices.ContainsFunc(pod.Shape.Volumes, func(v model.Volume) bool { return v.Driver == driver && (v.ID == id || v.ID == "") })
		}) {
			d.waitFor(model.VolumeAttached, "volume/"+id, "the volume is still attached")
		}
	}
}

// Undrain implements engine.Cluster.
func (c *Cluster) Undrain(ctx context.Context, node *model.Node) error {
	c.drains.Delete(node.UID)
	return c.endSurges(ctx, node.UID, nil)
}
