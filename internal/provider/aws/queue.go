package aws

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/memo"
)

const (
	// A message that is not acknowledged comes back after this many seconds, well within the lead.
	visibilitySeconds = 20
	// pollSeconds and perReceive are the most that SQS allows.
	pollSeconds = 20
	perReceive  = 10
	// maxMessages keeps the reading of a backlog within visibilitySeconds.
	maxMessages = 100
)

// noticeQueue reads the queue to which EventBridge sends EC2 and AWS Health events.
type noticeQueue struct {
	// queue is a name or a URL.
	queue string
	// rebalance says that rebalance recommendations are acted on.
	rebalance bool
	log       *slog.Logger
	sqs       *sqs.Client
	inventory *inventory
	groups    *scalingGroups
	url       memo.Cache[string]

	// A message may warn of several instances, and is deleted with the last of its notices.
	mu      sync.Mutex
	waiting memo.Recent[[]string] // provider ids by receipt
}

func newNoticeQueue(opts Options, api clients, inv *inventory, groups *scalingGroups) *noticeQueue {
	return &noticeQueue{
		queue: opts.Queue, rebalance: opts.Rebalance, log: opts.Log, sqs: api.sqs, inventory: inv, groups: groups,
		url: memo.Cache[string]{TTL: time.Hour}, waiting: memo.Recent[[]string]{TTL: time.Hour},
	}
}

func (q *noticeQueue) queueURL(ctx context.Context) (string, error) {
	if strings.Contains(q.queue, "://") {
		return q.queue, nil
	}
	return q.url.Get(ctx, "", func(ctx context.Context) (string, error) {
		out, err := q.sqs.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: &q.queue})
		if err != nil {
			return "", classify(err)
		}
		return aws.ToString(out.QueueUrl), nil
	})
}

// receive waits for messages, and goes on while replies are full: spot machines are often taken
// by the hundred. It returns what it has with any error.
func (q *noticeQueue) receive(ctx context.Context, url string) (messages []sqstypes.Message, _ error) {
	for wait := int32(pollSeconds); len(messages) < maxMessages; wait = 1 {
		out, err := q.sqs.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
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

func (q *noticeQueue) notices(ctx context.Context) ([]cloud.Notice, error) {
	url, err := q.queueURL(ctx)
	if err != nil {
		return nil, err
	}
	messages, err := q.receive(ctx, url)
	if len(messages) == 0 {
		return nil, err
	}
	// Messages are read together so that their instances are looked up in one call.
	var group errgroup.Group
	found := make([][]cloud.Notice, len(messages))
	for i, message := range messages {
		group.Go(func() (err error) {
			found[i], err = q.read(ctx, aws.ToString(message.Body), aws.ToString(message.ReceiptHandle))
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
func (q *noticeQueue) read(ctx context.Context, body, receipt string) ([]cloud.Notice, error) {
	notice, ids, err := parseEvent(body, q.rebalance)
	if err != nil {
		q.log.Warn("dropping a message that is not an EventBridge event", "queue", q.queue, "error", err)
	}
	var notices []cloud.Notice
	var concerned []string
	for _, id := range ids {
		instance, tags, err := q.inventory.lookup(ctx, providerID("", id))
		if errors.Is(err, cloud.ErrNotFound) || errors.Is(err, errors.ErrUnsupported) {
			continue
		} else if err != nil {
			return nil, err
		}
		if ours, err := q.ours(ctx, instance, tags); err != nil {
			return nil, err
		} else if ours {
			notice.InstanceID = instance.ID
			notice.Receipt = receipt
			notices = append(notices, notice)
			concerned = append(concerned, instance.ID)
		}
	}
	if len(notices) == 0 {
		return nil, q.delete(ctx, receipt)
	}
	q.waiting.Put(receipt, concerned)
	return notices, nil
}

func (q *noticeQueue) ours(ctx context.Context, instance cloud.Instance, tags map[string]string) (bool, error) {
	if tagged := q.inventory.tagged(instance, tags); tagged || instance.Group == "" {
		return tagged, nil
	}
	_, err := q.groups.readGroup(ctx, instance.Group)
	if errors.Is(err, cloud.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (q *noticeQueue) acknowledge(ctx context.Context, notice cloud.Notice) error {
	q.mu.Lock()
	rest, _ := q.waiting.Get(notice.Receipt)
	rest = slices.DeleteFunc(rest, func(id string) bool { return id == notice.InstanceID })
	q.waiting.Put(notice.Receipt, rest)
	q.mu.Unlock()
	if len(rest) > 0 {
		return nil
	}
	return q.delete(ctx, notice.Receipt)
}

func (q *noticeQueue) delete(ctx context.Context, receipt string) error {
	url, err := q.queueURL(ctx)
	if err != nil {
		return err
	}
	_, err = q.sqs.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: &url, ReceiptHandle: &receipt})
	return classify(err)
}
