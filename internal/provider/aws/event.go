package aws

import (
	"encoding/json"
	"time"

	"github.com/neap/neap/cloud"
)

// interruptionLead is the warning that EC2 gives before it takes a spot instance.
const interruptionLead = 2 * time.Minute

// parseEvent returns what an event warns of, and the EC2 ids that it concerns, if any.
func parseEvent(body string, rebalance bool) (notice cloud.Notice, ids []string, err error) {
	var event struct {
		Type   string `json:"detail-type"`
		Time   time.Time
		Detail struct {
			InstanceID                            string `json:"instance-id"`
			State                                 string
			Service, EventTypeCategory, StartTime string
			StatusCode                            string
			AffectedEntities                      []struct{ EntityValue string }
		}
	}
	if err := json.Unmarshal([]byte(body), &event); err != nil {
		return notice, nil, err
	}
	detail := event.Detail
	switch event.Type {
	case "EC2 Spot Instance Interruption Warning", "EC2 Capacity Reservation Instance Interruption Warning":
		return cloud.Notice{Kind: cloud.Interruption, Deadline: event.Time.Add(interruptionLead)}, []string{detail.InstanceID}, nil
	case "EC2 Instance Rebalance Recommendation":
		if rebalance {
			return cloud.Notice{Kind: cloud.Rebalance}, []string{detail.InstanceID}, nil
		}
	case "EC2 Instance State-change Notification":
		// An instance that shuts down is seen in the list. One that stops would stay there for good.
		if detail.State == "stopping" || detail.State == "stopped" {
			return cloud.Notice{Kind: cloud.Interruption, Deadline: event.Time}, []string{detail.InstanceID}, nil
		}
	case "AWS Health Event":
		if detail.Service == "EC2" && detail.EventTypeCategory == "scheduledChange" && detail.StatusCode != "closed" {
			notice.Kind = cloud.Maintenance
			var undated error
			notice.Deadline, undated = time.Parse("Mon, 2 Jan 2006 15:04:05 MST", detail.StartTime)
			if undated != nil {
				notice.Kind = cloud.Rebalance // worth a replacement, but no reason to force a drain
			}
			for _, entity := range detail.AffectedEntities {
				ids = append(ids, entity.EntityValue)
			}
		}
	}
	return notice, ids, nil
}
