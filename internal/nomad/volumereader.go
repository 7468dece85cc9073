package nomad

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/hashicorp/nomad/api"
)

// volumes is all that one listing has found. Its maps are never changed.
type volumes struct {
	// csi is nil if the token may not list them.
	csi map[volumeKey]csiVolume
	// dynamic are by id.
	dynamic map[string]dynamicVolume
	claims  []stickyClaim
}

// volumeReader lists volumes. Nomad before 1.10 sends no events about them, and has no dynamic ones.
type volumeReader struct {
	api    *api.Client
	mirror *mirror
}

// list asks the leader if a client or a job has shown that something has only just changed.
func (r *volumeReader) list(ctx context.Context) error {
	changed := r.mirror.volumesOutdated()
	known, anyDynamic := r.mirror.dynamicVolumes()
	q := func() *api.QueryOptions {
		q := query(ctx, api.AllNamespacesNamespace)
		q.AllowStale = !changed
		return q
	}
	var found volumes
	stubs, _, err := r.api.CSIVolumes().List(q())
	if unlessForbidden(err) != nil {
		return fmt.Errorf("list CSI volumes: %w", err)
	}
	if err == nil {
		found.csi = make(map[volumeKey]csiVolume, len(stubs))
	}
	for _, stub := range stubs {
		found.csi[volumeKey{stub.Namespace, stub.ID}] = csiVolumeOf(stub)
	}
	if anyDynamic {
		found.dynamic, err = r.listDynamic(ctx, q(), known)
		if err != nil {
			return err
		}
		found.claims, err = r.listClaims(q())
		if err != nil {
			return err
		}
	}
	r.mirror.putVolumes(found)
	return nil
}

// listDynamic reads those that are not known as they are, because a listing lacks their capabilities.
func (r *volumeReader) listDynamic(ctx context.Context, q *api.QueryOptions, known map[string]dynamicVolume) (map[string]dynamicVolume, error) {
	stubs, _, err := r.api.HostVolumes().List(nil, q)
	if unlessForbidden(err) != nil {
		return nil, fmt.Errorf("list host volumes: %w", err)
	}
	found := make(map[string]dynamicVolume, len(stubs))
	var mu sync.Mutex
	err = each(ctx, stubs, func(ctx context.Context, stub *api.HostVolumeStub) error {
		volume := known[stub.ID]
		if volume.modified < stub.ModifyIndex {
			whole, _, err := r.api.HostVolumes().Get(stub.ID, query(ctx, stub.Namespace))
			if missing(err) || status(err) == http.StatusForbidden {
				return nil
			}
			if err != nil {
				return fmt.Errorf("read host volume %s: %w", stub.Name, err)
			}
			volume = dynamicVolumeOf(whole)
		}
		mu.Lock()
		defer mu.Unlock()
		found[stub.ID] = volume
		return nil
	})
	return found, err
}

func dynamicVolumeOf(whole *api.HostVolume) dynamicVolume {
	volume := dynamicVolume{
		key: volumeKey{whole.Namespace, whole.Name}, client: whole.NodeID,
		ready: whole.State == api.HostVolumeStateReady, modified: whole.ModifyIndex,
	}
	for _, capability := range present(whole.RequestedCapabilities) {
		volume.capabilities = append(volume.capabilities, *capability)
	}
	return volume
}

func (r *volumeReader) listClaims(q *api.QueryOptions) (claims []stickyClaim, err error) {
	listed, _, err := r.api.TaskGroupHostVolumeClaims().List(nil, q)
	if unlessForbidden(err) != nil {
		return nil, fmt.Errorf("list the claims on host volumes: %w", err)
	}
	for _, claim := range listed {
		claims = append(claims, stickyClaim{jobKey{claim.Namespace, claim.JobID}, claim.TaskGroupName, claim.VolumeID})
	}
	return claims, nil
}
