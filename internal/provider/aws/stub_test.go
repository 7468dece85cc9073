package aws

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/neap/neap/cloud"
)

// stub is a region as the API reference describes it, in just the ways that moto is not: it pages
// every list, honours client tokens, runs out of capacity, lags, and loses replies.
type stub struct {
	t   *testing.T
	url string

	mu        sync.Mutex
	calls     map[string][]url.Values
	faults    map[string][]fault
	before    map[string]func()
	instances []*stubInstance
	groups    []*stubGroup
	templates map[string]url.Values
	fleets    map[string][2]string // the request and the reply, by token
	stock     map[string]int       // by TYPE/ZONE; unlimited if absent
	shortage  string
	lagging   bool // new instances are not described
	image     string
	queue     map[string]string
	received  []string // receipts that are out of sight
}

// fault is an error reply or, with no code, a call that takes effect and whose reply is lost.
type fault struct {
	status int
	code   string
}

var lost = fault{}

type stubInstance struct {
	id, kind, zone, state, image string
	tags                         map[string]string
	spot, hidden, locked         bool
	// lifecycle and protected are for members of groups.
	lifecycle string
	protected bool
}

func newStub(t *testing.T) *stub {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	s := &stub{
		t: t, calls: map[string][]url.Values{}, faults: map[string][]fault{}, before: map[string]func(){}, templates: map[string]url.Values{},
		fleets: map[string][2]string{}, stock: map[string]int{}, shortage: "InsufficientInstanceCapacity", image: "1", queue: map[string]string{},
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *stub) openAny(opts Options) cloud.Provider {
	s.t.Helper()
	opts.Cluster = cmp.Or(opts.Cluster, "prod")
	opts.Log = slog.New(slog.DiscardHandler)
	p, err := open(aws.Config{
		Region: "eu-west-1", BaseEndpoint: &s.url, Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		Retryer: func() aws.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond) },
	}, opts)
	must(s.t, err)
	return p
}

func (s *stub) open(opts Options) *provider { return s.openAny(opts).(*provider) }

func (s *stub) do(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *stub) fail(action string, faults ...fault) { s.do(func() { s.faults[action] = faults }) }

func (s *stub) requests(action string) (all []url.Values) {
	s.do(func() { all = slices.Clone(s.calls[action]) })
	return all
}

func (s *stub) running() (n int) {
	s.do(func() {
		for _, i := range s.instances {
			if i.state == "running" {
				n++
			}
		}
	})
	return n
}

func (s *stub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	action := form.Get("Action")
	serve := s.ec2
	wrap := "<%[1]sResponse>%s</%[1]sResponse>"
	refuse := "<Response><Errors><Error><Code>%s</Code><Message>refused</Message></Error></Errors></Response>"
	if target := r.Header.Get("X-Amz-Target"); target != "" || r.Method == http.MethodGet {
		action = cmp.Or(strings.TrimPrefix(path.Ext(target), "."), r.URL.Path)
		form = url.Values{"json": {string(body)}}
		serve = s.json
		wrap = "%[2]s"
		refuse = `{"__type": %q}`
	} else if form.Get("Version") == "2011-01-01" {
		serve = s.autoscaling
		wrap = "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>"
		refuse = "<ErrorResponse><Error><Code>%s</Code><Message>refused</Message></Error></ErrorResponse>"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[action] = append(s.calls[action], form)
	if hook := s.before[action]; hook != nil {
		hook()
	}
	next := fault{}
	faulty := len(s.faults[action]) > 0
	if faulty {
		next = s.faults[action][0]
		s.faults[action] = s.faults[action][1:]
	}
	reply := ""
	if next.code == "" {
		reply, next.code = serve(action, form)
	}
	switch {
	case next.code != "":
		w.WriteHeader(cmp.Or(next.status, http.StatusBadRequest))
		fmt.Fprintf(w, refuse, next.code)
	case faulty:
		panic(http.ErrAbortHandler)
	default:
		fmt.Fprintf(w, wrap, action, reply)
	}
}

// values reads a list that is flattened as PREFIX.1, PREFIX.2 and so on.
func values(form url.Values, prefix, suffix string) (all []string) {
	for i := 1; form.Has(fmt.Sprintf("%s.%d%s", prefix, i, suffix)); i++ {
		all = append(all, form.Get(fmt.Sprintf("%s.%d%s", prefix, i, suffix)))
	}
	return all
}

func requestTags(form url.Values) map[string]string {
	tags := map[string]string{}
	for i, key := range values(form, "TagSpecification.1.Tag", ".Key") {
		tags[key] = form.Get(fmt.Sprintf("TagSpecification.1.Tag.%d.Value", i+1))
	}
	return tags
}

// matches applies a request's filters to a resource's tags and its other attributes.
func matches(form url.Values, list, each string, tags, attributes map[string]string) bool {
	for i, name := range values(form, list, ".Name") {
		wanted := values(form, fmt.Sprintf("%s.%d.%s", list, i+1, each), "")
		value, ok := attributes[name]
		if key, isTag := strings.CutPrefix(name, "tag:"); isTag {
			value, ok = tags[key]
		} else if name == "tag-key" {
			_, ok = tags[wanted[0]]
			value = wanted[0]
		}
		if !ok || !slices.ContainsFunc(wanted, func(pattern string) bool { hit, _ := path.Match(pattern, value); return hit }) {
			return false
		}
	}
	return true
}

// page returns two items, whatever the caller asked for, as AWS may.
func page(token string, items []string) (some []string, next string) {
	start, _ := strconv.Atoi(token)
	if start+2 < len(items) {
		return items[start : start+2], strconv.Itoa(start + 2)
	}
	return items[min(start, len(items)):], ""
}

func each(element string, items ...string) (text string) {
	for _, item := range items {
		text += tag(element, item)
	}
	return text
}

func tag(name string, content any) string { return fmt.Sprintf("<%s>%v</%[1]s>", name, content) }

func ec2Page(form url.Values, set string, items []string) (string, string) {
	some, next := page(form.Get("NextToken"), items)
	return tag(set, each("item", some...)) + tag("nextToken", next), ""
}

func ec2Tags(tags map[string]string) (text string) {
	for key, value := range tags {
		text += tag("item", tag("key", key)+tag("value", value))
	}
	return tag("tagSet", text)
}

var stubTypes = []struct {
	name, arch                        string
	cpus, memory, interfaces, address int
	price                             float64
	more                              string
}{
	{"c6g.large", "arm64", 2, 4096, 3, 10, 0.073, ""},
	{"g4dn.xlarge", "x86_64", 4, 16384, 3, 10, 0.587, "<gpuInfo><gpus><item><name>T4</name><manufacturer>NVIDIA</manufacturer><count>1</count><memoryInfo><sizeInMiB>16384</sizeInMiB></memoryInfo></item></gpus></gpuInfo><instanceStorageInfo><totalSizeInGB>125</totalSizeInGB><nvmeSupport>required</nvmeSupport></instanceStorageInfo>"},
	{"m5.large", "x86_64", 2, 8192, 3, 10, 0.107, "<hypervisor>nitro</hypervisor>"},
	{"m5.xlarge", "x86_64", 4, 16384, 4, 15, 0.214, ""},
	{"mac1.metal", "x86_64_mac", 12, 32768, 8, 30, 1.2, ""},
}

const zoneA, zoneB = "eu-west-1a", "eu-west-1b"

func (s *stub) ec2(action string, form url.Values) (reply, code string) {
	var items []string
	keep := func(tags, attributes map[string]string, item string) {
		if matches(form, "Filter", "Value", tags, attributes) {
			items = append(items, item+ec2Tags(tags))
		}
	}
	ours := map[string]string{"discovery": "prod"}
	switch action {
	case "DescribeInstanceTypes":
		for _, t := range stubTypes {
			items = append(items, tag("instanceType", t.name)+tag("processorInfo", tag("supportedArchitectures", tag("item", t.arch)))+
				tag("vCpuInfo", tag("defaultVCpus", t.cpus))+tag("memoryInfo", tag("sizeInMiB", t.memory))+
				tag("networkInfo", tag("maximumNetworkInterfaces", t.interfaces)+tag("ipv4AddressesPerInterface", t.address))+t.more)
		}
		return ec2Page(form, "instanceTypeSet", items)
	case "DescribeInstanceTypeOfferings":
		for _, t := range stubTypes {
			for _, zone := range []string{zoneA, zoneB, "eu-west-1c"} {
				items = append(items, tag("instanceType", t.name)+tag("location", zone))
			}
		}
		return ec2Page(form, "instanceTypeOfferingSet", items)
	case "DescribeSpotPriceHistory":
		for _, change := range [][3]string{{zoneA, "0.04", "02"}, {zoneB, "0.05", "02"}, {zoneA, "0.09", "01"}} {
			items = append(items, tag("instanceType", "m5.large")+tag("availabilityZone", change[0])+tag("spotPrice", change[1])+tag("timestamp", "2026-01-"+change[2]+"T00:00:00Z"))
		}
		return ec2Page(form, "spotPriceHistorySet", items)
	case "DescribeSubnets":
		for _, subnet := range [][3]string{{"subnet-full", zoneA, "3"}, {"subnet-a", zoneA, "200"}, {"subnet-b", zoneB, "100"}} {
			keep(ours, map[string]string{"subnet-id": subnet[0]}, tag("subnetId", subnet[0])+tag("availabilityZone", subnet[1])+tag("availableIpAddressCount", subnet[2]))
		}
		return ec2Page(form, "subnetSet", items)
	case "DescribeSecurityGroups":
		keep(ours, map[string]string{"group-id": "sg-1"}, tag("groupId", "sg-1"))
		return ec2Page(form, "securityGroupInfo", items)
	case "DescribeImages":
		id := form.Get("ImageId.1")
		arch := "x86_64"
		if strings.Contains(id, "arm64") {
			arch = "arm64"
		}
		return ec2Page(form, "imagesSet", []string{tag("imageId", id) + tag("architecture", arch) + tag("rootDeviceName", "/dev/xvda")})
	case "DescribeCapacityReservations":
		for id, tags := range map[string]map[string]string{"cr-ours": ours, "cr-theirs": nil} {
			items = append(items, tag("capacityReservationId", id)+tag("instanceType", "m5.large")+tag("availabilityZone", zoneA)+tag("availableInstanceCount", 3)+ec2Tags(tags))
		}
		return ec2Page(form, "capacityReservationSet", items)
	case "CreateLaunchTemplate":
		if s.templates[form.Get("LaunchTemplateName")] != nil {
			return "", "InvalidLaunchTemplateName.AlreadyExistsException"
		}
		s.templates[form.Get("LaunchTemplateName")] = form
		return "", ""
	case "DescribeLaunchTemplates":
		for _, name := range slices.Sorted(maps.Keys(s.templates)) {
			keep(requestTags(s.templates[name]), map[string]string{"launch-template-name": name},
				tag("launchTemplateName", name)+tag("launchTemplateId", name)+tag("createTime", "2020-01-01T00:00:00Z"))
		}
		return ec2Page(form, "launchTemplates", items)
	case "DeleteLaunchTemplate":
		delete(s.templates, form.Get("LaunchTemplateId"))
		return "", ""
	case "DescribeLaunchTemplateVersions":
		return ec2Page(form, "launchTemplateVersionSet", []string{tag("launchTemplateData", tag("instanceType", "m5.large"))})
	case "CreateFleet":
		return s.createFleet(form)
	case "DescribeInstances":
		for _, i := range s.instances {
			if !i.hidden && matches(form, "Filter", "Value", i.tags, map[string]string{"instance-id": i.id}) {
				items = append(items, tag("instancesSet", tag("item", tag("instanceId", i.id)+tag("instanceType", i.kind)+tag("imageId", i.image)+
					tag("instanceState", tag("name", i.state))+tag("placement", tag("availabilityZone", i.zone))+
					tag("instanceLifecycle", map[bool]string{true: "spot"}[i.spot])+ec2Tags(i.tags))))
			}
		}
		return ec2Page(form, "reservationSet", items)
	case "TerminateInstances":
		ids := values(form, "InstanceId", "")
		for _, id := range ids {
			if i := s.instance(id); i == nil || i.hidden {
				return "", "InvalidInstanceID.NotFound"
			} else if i.locked {
				return "", "OperationNotPermitted"
			}
		}
		for _, id := range ids {
			s.instance(id).state = "terminated"
		}
		return "", ""
	}
	s.t.Errorf("unexpected call to EC2: %s", action)
	return "", "InvalidAction"
}

func (s *stub) instance(id string) *stubInstance {
	if i := slices.IndexFunc(s.instances, func(i *stubInstance) bool { return i.id == path.Base(id) }); i >= 0 {
		return s.instances[i]
	}
	return nil
}

func (s *stub) start(kind, zone string, tags map[string]string) *stubInstance {
	i := &stubInstance{id: fmt.Sprintf("i-%04d", len(s.instances)), kind: kind, zone: zone, state: "running", tags: tags, hidden: s.lagging}
	s.instances = append(s.instances, i)
	return i
}

func (s *stub) createFleet(form url.Values) (reply, code string) {
	if earlier, ok := s.fleets[form.Get("ClientToken")]; ok && earlier[0] == form.Encode() {
		return earlier[1], ""
	} else if ok {
		return "", "IdempotentParameterMismatch"
	}
	byRank := map[int][2]string{}
	for c, name := range values(form, "LaunchTemplateConfigs", ".LaunchTemplateSpecification.LaunchTemplateName") {
		if s.templates[name] == nil {
			return "", "InvalidLaunchTemplateName.NotFoundException"
		}
		prefix := fmt.Sprintf("LaunchTemplateConfigs.%d.Overrides", c+1)
		for o, priority := range values(form, prefix, ".Priority") {
			rank, _ := strconv.Atoi(priority)
			byRank[rank] = [2]string{fmt.Sprintf("%s.%d.", prefix, o+1), s.templates[name].Get("LaunchTemplateData.ImageId")}
		}
	}
	wanted, _ := strconv.Atoi(form.Get("TargetCapacitySpecification.TotalTargetCapacity"))
	var started, failed string
	for rank := 0; rank < len(byRank) && wanted > 0; rank++ {
		kind := form.Get(byRank[rank][0] + "InstanceType")
		zone := form.Get(byRank[rank][0] + "AvailabilityZone")
		override := tag("launchTemplateAndOverrides", tag("overrides", tag("instanceType", kind)+tag("subnetId", form.Get(byRank[rank][0]+"SubnetId"))))
		count := wanted
		if left, limited := s.stock[kind+"/"+zone]; limited && left < wanted {
			count = left
			failed += tag("item", override+tag("errorCode", s.shortage))
		}
		for range count {
			i := s.start(kind, zone, requestTags(form))
			i.image = byRank[rank][1]
			i.spot = form.Get("TargetCapacitySpecification.DefaultTargetCapacityType") == "spot"
			started += tag("item", override+tag("instanceType", kind)+tag("instanceIds", tag("item", i.id)))
		}
		wanted -= count
	}
	reply = tag("fleetInstanceSet", started) + tag("errorSet", failed)
	s.fleets[form.Get("ClientToken")] = [2]string{form.Encode(), reply}
	return reply, ""
}

// json serves the Pricing, SSM, SQS and EKS APIs.
func (s *stub) json(action string, form url.Values) (reply, code string) {
	var request struct {
		Name, NextToken, ReceiptHandle string
		Filters                        []struct{ Field, Value string }
	}
	_ = json.Unmarshal([]byte(form.Get("json")), &request) // a GET has no body
	encode := func(value any) string { text, _ := json.Marshal(value); return string(text) }
	switch action {
	case "GetProducts":
		var products []string
		for _, t := range stubTypes {
			if slices.Contains(request.Filters, struct{ Field, Value string }{"tenancy", "Dedicated"}) == strings.HasSuffix(t.name, "metal") {
				products = append(products, fmt.Sprintf(`{"product": {"attributes": {"instanceType": %q}}, "terms": {"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"unit": "Hrs", "pricePerUnit": {"USD": "%.10f"}}}}}}}`, t.name, t.price))
			}
		}
		some, next := page(request.NextToken, products)
		return fmt.Sprintf(`{"PriceList": %s, "NextToken": %q}`, encode(some), next), ""
	case "GetParameter":
		parts := strings.Split(request.Name, "/")
		if len(parts) != 11 || parts[5] != "1.34" || parts[8] == "neuron" {
			return "", "ParameterNotFound"
		}
		return fmt.Sprintf(`{"Parameter": {"Value": "ami-%s-%s-%s"}}`, parts[7], parts[8], s.image), ""
	case "/clusters/prod":
		return `{"cluster": {"version": "1.34", "endpoint": "https://prod.example", "certificateAuthority": {"data": "Y2E="}, "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.100.0.0/16"}}}`, ""
	case "/clusters/prod/node-groups/batch":
		return `{"nodegroup": {"capacityType": "SPOT", "labels": {"team": "data"}, "taints": [{"key": "batch", "effect": "NO_SCHEDULE"}], "tags": {"k8s.io/cluster-autoscaler/node-template/resources/example.com/dongle": "2"}}}`, ""
	case "GetQueueUrl":
		return fmt.Sprintf(`{"QueueUrl": "%s/1/queue"}`, s.url), ""
	case "ReceiveMessage":
		var messages []map[string]string
		for _, receipt := range slices.Sorted(maps.Keys(s.queue)) {
			if len(messages) < 10 && !slices.Contains(s.received, receipt) {
				messages = append(messages, map[string]string{"ReceiptHandle": receipt, "Body": s.queue[receipt]})
				s.received = append(s.received, receipt)
			}
		}
		return fmt.Sprintf(`{"Messages": %s}`, encode(messages)), ""
	case "DeleteMessage":
		delete(s.queue, request.ReceiptHandle)
		return "{}", ""
	}
	return "", "ResourceNotFoundException"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
