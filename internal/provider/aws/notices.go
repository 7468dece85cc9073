package aws

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/neap/neap/cloud"
)

const (
	// interruptionLead is the warning that EC2 gives before it takes a spot instance.
	interruptionLead = 2 * time.Minute
	// A message that is not acknowledged comes back after this many seconds, well within the lead.
	visibilitySeconds = 20
	// pollSeconds and perReceive are the most that SQS allows.
	pollSeconds, perReceive = 20, 10
	// maxMessages keeps the reading of a backlog within visibilitySeconds.
	maxMessages = 100
)

// notifier is the provider with a queue, to which EventBridge sends EC2 and AWS Health events.
type notifier struct {
	*provider
	sqs *sqs.Client
	url cache[string]

	// A message may warn of several instances, and is deleted with the last of its notices.
	mu      sync.Mutex
	waiting recent[[]string] // provider ids by receipt
}

var _ cloud.Notifier = (*notifier)(nil)

func (n *notifier) queueURL(ctx context.Context) (string, error) {
	if strings.Contains(n.Queue, "://") {
		return n.Queue, nil
	}
	return n.url.get(ctx, "", func(ctx context.Context) (string, error) {
		out, err := n.sqs.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &n.Queue})
		if err != nil {
			return "", classify(err)
		}
		return aws.ToString(out.QueueUrl), nil
	})
}

// receive waits for messages, and goes on while replies are full: spot machines are often taken
// by the hundred. It returns what it has with any error.
func (n *notifier) receive(ctx context.Context, url string) (messages []sqstypes.Message, _ error) {
	for wait := int32(pollSeconds); len(messages) < maxMessages; wait = 1 {
		out, err := n.sqs.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl: &url, MaxNumberOfMessages: perReceive, WaitTimeSeconds: wait, VisibilityTimeout: visibilitySeconds,
		})
		if err != nil {
			return messages, classify(err)
		}
		messages = append(messages, out.Messages...)
		if len(out.Messages) < perReceive {
			break
		}
	}
	return messages, nil
}

func (n *notifier) Notices(ctx context.Context) ([]cloud.Notice, error) {
	url, err := n.queueURL(ctx)
	if err != nil {
		return nil, err
	}
	messages, err := n.receive(ctx, url)
	if len(messages) == 0 {
		return nil, err
	}
	// Messages are read together so that their instances are looked up in one call.
	var group errgroup.Group
	found := make([][]cloud.Notice, len(messages))
	for i, message := range messages {
		group.Go(func() (err error) {
			found[i], err = n.read(ctx, aws.ToString(message.Body), aws.ToString(message.ReceiptHandle))
			return err
		})
	}
	err = group.Wait()
	// A message that failed comes back by itself, and must not hold up the others.
	if notices := slices.Concat(found...); len(notices) > 0 {
		return notices, nil
	}
	return nil, err
}

// read turns a message into notices about this cluster's instances, and deletes one that has none:
// the rules match every instance in the region.
func (n *notifier) read(ctx context.Context, body, receipt string) ([]cloud.Notice, error) {
	notice, ids, err := parseEvent(body)
	if err != nil {
		n.Log.Warn("dropping a message that is not an EventBridge event", "queue", n.Queue, "error", err)
	}
	var notices []cloud.Notice
	var concerned []string
	for _, id := range ids {
		instance, tags, err := n.lookup(ctx, providerID("", id))
		if errors.Is(err, cloud.ErrNotFound) || errors.Is(err, errors.ErrUnsupported) {
			continue
		} else if err != nil {
			return nil, err
		}
		if ours, err := n.ours(ctx, instance, tags); err != nil {
			return nil, err
		} else if ours {
			notice.InstanceID = instance.ID
			notice.Receipt = receipt
			notices = append(notices, notice)
			concerned = append(concerned, instance.ID)
		}
	}
	if len(notices) == 0 {
		return nil, n.delete(ctx, receipt)
	}
	n.waiting.put(receipt, concerned)
	return notices, nil
}

func (n *notifier) ours(ctx context.Context, instance cloud.Instance, tags map[string]string) (bool, error) {
	if tagged := instance.Token != "" || tags[tagOwnedPrefix+n.Cluster] != ""; tagged || instance.Group == "" {
		return tagged, nil
	}
	_, err := n.readGroup(ctx, instance.Group)
	if errors.Is(err, cloud.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (n *notifier) Acknowledge(ctx context.Context, notice cloud.Notice) error {
	n.mu.Lock()
	rest, _ := n.waiting.get(notice.Receipt)
	rest = slices.DeleteFunc(rest, func(id string) bool { return id == notice.InstanceID })
	n.waiting.put(notice.Receipt, rest)
	n.mu.Unlock()
	if len(rest) > 0 {
		return nil
	}
	return n.delete(ctx, notice.Receipt)
}

func (n *notifier) delete(ctx context.Context, receipt string) error {
	url, err := n.queueURL(ctx)
	if err != nil {
		return err
	}
	_, err = n.sqs.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: &url, ReceiptHandle: &receipt})
	return classify(err)
}

// parseEvent returns what an event warns of, and the EC2 ids that it concerns, if any.
func parseEvent(body string) (notice cloud.Notice, ids []string, err error) {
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
		return cloud.Notice{Kind: cloud.Rebalance}, []string{detail.InstanceID}, nil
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
