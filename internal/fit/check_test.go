package fit

import (
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestCheck(t *testing.T) {
	unjoined := func(n *model.Node) {
		n.Labels = model.Labels{}
		n.Uncertain = []string{zone}
	}
	web := app("web")
	db := app("db")
	for name, c := range map[string]struct {
		nodes []*model.Node
		shape *model.Shape
		want  Rule
	}{
		"too large":                         {[]*model.Node{node("n", "a", web)}, app("x", needs(model.CPU, 3501)), Insufficient},
		"an unlisted resource":              {[]*model.Node{node("n", "a")}, app("x", needs(model.GPU, 1)), Insufficient},
		"overcommitted in another resource": {[]*model.Node{node("n", "a", app("x", needs(model.Memory, 9<<30)))}, web, 0},
		"cordoned":                          {[]*model.Node{with(node("n", "a"), func(n *model.Node) { n.Cordoned = true })}, web, Cordon},
		"closing":                           {[]*model.Node{with(node("n", "a"), func(n *model.Node) { n.State = model.Closing })}, web, NodeClosed},
		"tainted":                           {[]*model.Node{with(node("n", "a"), func(n *model.Node) { n.Taints = []model.Taint{{Effect: model.NoExecute}} })}, web, Taint},
		"a port on every address":           {[]*model.Node{node("n", "a", app("x", port("")))}, app("y", port("10.0.0.1")), PortTaken},
		"a port on another address":         {[]*model.Node{node("n", "a", app("x", port("10.0.0.2")))}, app("y", port("10.0.0.1")), 0},
		"a volume already attached":         {[]*model.Node{node("n", "a", app("x", volume("v"), volume("")))}, app("y", volume("v")), 0},
		"a volume too many":                 {[]*model.Node{node("n", "a", app("x", volume("v"), volume("")))}, app("y", volume("w")), Insufficient},
		"an uncertain label":                {[]*model.Node{with(node("n", ""), unjoined)}, app("x", where(zone, model.NotIn, "a")), NodeRule},
		"a name to come":                    {[]*model.Node{with(node("n", ""), unjoined)}, app("x", where(host, model.Exists)), 0},
		"affinity within the zone":          {[]*model.Node{node("n", "a"), node("m", "a", db)}, app("x", near("db", zone)), 0},
		"affinity to two different pods":    {[]*model.Node{node("n", "a", db, web)}, app("x", near("db", zone), near("web", zone)), Affinity},
		"the first of its kind":             {[]*model.Node{node("n", "a")}, app("db", near("db", zone)), 0},
		"the second of its kind":            {[]*model.Node{node("n", "a"), node("m", "b", db)}, app("db", near("db", zone)), Affinity},
		"anti-affinity":                     {[]*model.Node{node("n", "a"), node("m", "a", db)}, app("x", away("db", zone)), AntiAffinity},
		"anti-affinity without the label":   {[]*model.Node{node("n", "", db)}, app("x", away("db", zone)), 0},
		"another pod's anti-affinity":       {[]*model.Node{node("n", "a", app("x", away("db", host)))}, db, Repelled},
		"skewed":                            {[]*model.Node{node("n", "a", web), node("m", "b")}, app("web", spreadOver("web", zone, 0)), Spread},
		"level":                             {[]*model.Node{node("n", "a", web), node("m", "b", web)}, app("web", spreadOver("web", zone, 0)), 0},
		"too few domains":                   {[]*model.Node{node("n", "a", web), node("m", "b", web)}, app("web", spreadOver("web", zone, 3)), Spread},
		"a domain that the pod may not use": {[]*model.Node{node("n", "a", web), node("m", "b")}, app("web", spreadOver("web", zone, 0), where(zone, model.In, "a")), 0},
	} {
		if got := Check(&model.Snapshot{Cluster: model.Cluster{Nodes: c.nodes}}, c.shape, "n"); got.Rule != c.want {
			t.Errorf("%s: the node %v, want %q", name, got, Refusal{Rule: c.want})
		}
	}
}

func TestNodeRules(t *testing.T) {
	disk := nodes(with(node("n", "a"), labelled("disk", "100")))
	inZone := func(z string) model.Selector {
		return model.Selector{{Key: zone, Operator: model.In, Values: []string{z}}}
	}
	rules := func(rules ...[]model.Selector) *model.Shape {
		shape := app("x")
		for _, terms := range rules {
			shape.NodeRules = append(shape.NodeRules, model.NodeRule{Terms: terms})
		}
		return shape
	}
	uncertain := nodes(with(node("n", ""), func(n *model.Node) { n.Uncertain = []string{zone} }))
	pooled := nodes(with(node("n", "a"), func(n *model.Node) { n.Pool = "main" }))
	runChecks(t, map[string]checkCase{
		"in":                          {disk, app("x", where(zone, model.In, "a", "b")), 0},
		"not among the values":        {disk, app("x", where(zone, model.In, "b")), NodeRule},
		"not in, without the label":   {disk, app("x", where("gpu", model.NotIn, "yes")), 0},
		"must not exist":              {disk, app("x", where("disk", model.DoesNotExist)), NodeRule},
		"greater":                     {disk, app("x", where("disk", model.Gt, "99")), 0},
		"not greater":                 {disk, app("x", where("disk", model.Gt, "100")), NodeRule},
		"any term of a rule":          {disk, rules([]model.Selector{inZone("b"), inZone("a")}), 0},
		"all of a term":               {disk, rules([]model.Selector{slices.Concat(inZone("a"), inZone("b"))}), NodeRule},
		"all rules":                   {disk, rules([]model.Selector{inZone("a")}, []model.Selector{inZone("b")}), NodeRule},
		"a rule with no terms":        {disk, rules(nil), NodeRule},
		"by name":                     {disk, app("x", where(model.LabelNodeName, model.In, "m")), NodeRule},
		"an uncertain label exists":   {uncertain, app("x", where(zone, model.Exists)), 0},
		"but has no value to rely on": {uncertain, app("x", where(zone, model.In, "a")), NodeRule},
		"the owning pool":             {pooled, app("x", where(OwningPool, model.In, "main")), 0},
		"another pool":                {pooled, app("x", where(OwningPool, model.In, "other")), NodeRule},
	})
}

func TestNodesThatLookAlikeAreStillToldApart(t *testing.T) {
	s := stateOf(
		node("plain", "a"), node("elsewhere", "b"), with(node("tainted", "a"), tainted("gpu", "", model.NoSchedule)),
		with(node("cordoned", "a"), func(n *model.Node) { n.Cordoned = true }), node("twin", "a"))
	c := s.Class(app("x", where(zone, model.In, "a")))
	var admitted []string
	for _, n := range s.Nodes() {
		if s.Fits(c, n) {
			admitted = append(admitted, n.Name)
		}
	}
	if !slices.Equal(admitted, []string{"plain", "twin"}) {
		t.Errorf("the pod fits on %v", admitted)
	}
}

func TestTaints(t *testing.T) {
	gpu := nodes(with(node("n", "a"), tainted("gpu", "a100", model.NoSchedule)))
	both := nodes(with(with(node("n", "a"), tainted("gpu", "a100", model.NoSchedule)), tainted("team", "", model.NoExecute)))
	cordoned := nodes(with(node("n", "a"), func(n *model.Node) { n.Cordoned = true }))
	pod := func(t model.Toleration) *model.Shape { return app("x", tolerating(t)) }
	runChecks(t, map[string]checkCase{
		"untolerated":         {gpu, app("x"), Taint},
		"by key and value":    {gpu, pod(model.Toleration{Key: "gpu", Value: "a100"}), 0},
		"another value":       {gpu, pod(model.Toleration{Key: "gpu", Value: "t4"}), Taint},
		"any value":           {gpu, pod(model.Toleration{Key: "gpu", AnyValue: true}), 0},
		"another effect":      {gpu, pod(model.Toleration{Key: "gpu", AnyValue: true, Effect: model.NoExecute}), Taint},
		"one of two":          {both, pod(model.Toleration{Key: "gpu", AnyValue: true}), Taint},
		"every taint":         {both, pod(model.Toleration{AnyValue: true}), 0},
		"a mere preference":   {nodes(with(node("n", "a"), tainted("busy", "", model.PreferNoSchedule))), app("x"), 0},
		"a tolerated cordon":  {cordoned, pod(model.Toleration{Key: model.TaintUnschedulable, AnyValue: true}), 0},
		"not a node's ending": {nodes(with(node("n", "a"), func(n *model.Node) { n.State = model.Leaving })), pod(model.Toleration{AnyValue: true}), NodeClosed},
	})
}

func TestPortsAndResources(t *testing.T) {
	on := func(protocol string, number int32) func(*model.Shape) {
		return func(s *model.Shape) { s.Ports = []model.Port{{Protocol: protocol, Number: number}} }
	}
	server := nodes(node("n", "a", app("x", port("10.0.0.1"))))
	onePod := nodes(with(node("n", "a", app("x")), func(n *model.Node) { n.Allocatable[model.Pods] = 1 }))
	runChecks(t, map[string]checkCase{
		"the same address":          {server, app("y", port("10.0.0.1")), PortTaken},
		"the wildcard address":      {server, app("y", port("0.0.0.0")), PortTaken},
		"another protocol":          {server, app("y", on("UDP", 80)), 0},
		"another number":            {server, app("y", on("TCP", 81)), 0},
		"the last of the CPU":       {server, app("y", needs(model.CPU, 3500)), 0},
		"too much memory":           {server, app("y", needs(model.Memory, 8<<30+1)), Insufficient},
		"no slot":                   {onePod, app("y"), Insufficient},
		"the room of one that ends": {nodes(with(node("n", "a", app("x")), ending)), app("y", needs(model.CPU, 4000)), Insufficient},
	})
}

func TestAffinityAndAntiAffinity(t *testing.T) {
	db := app("db")
	foreignDB := app("db", func(s *model.Shape) { s.Namespace = "other" })
	capped := app("db", func(s *model.Shape) {
		s.DomainCaps = []model.DomainCap{{Selector: of("db"), TopologyKey: zone, Max: 2}}
	})
	uncertain := with(node("n", ""), func(n *model.Node) { n.Uncertain = []string{zone} })
	runChecks(t, map[string]checkCase{
		"drawn to another zone":         {nodes(node("n", "a"), node("m", "b", db)), app("x", near("db", zone)), Affinity},
		"drawn to another node":         {nodes(node("n", "a"), node("m", "a", db)), app("x", near("db", host)), Affinity},
		"drawn to this node":            {nodes(node("n", "a", db)), app("x", near("db", host)), 0},
		"drawn to nobody":               {nodes(node("n", "a")), app("x", near("db", zone)), Affinity},
		"drawn over a missing label":    {nodes(node("n", "", db)), app("x", near("db", zone)), Affinity},
		"not to another namespace":      {nodes(node("n", "a", foreignDB)), app("x", near("db", zone)), Affinity},
		"nor repelled by one":           {nodes(node("n", "a", foreignDB)), app("x", away("db", zone)), 0},
		"away from another zone":        {nodes(node("n", "a"), node("m", "b", db)), app("x", away("db", zone)), 0},
		"away from another node":        {nodes(node("n", "a"), node("m", "a", db)), app("x", away("db", host)), 0},
		"away, in an uncertain zone":    {nodes(uncertain, node("m", "b", db)), app("x", away("db", zone)), AntiAffinity},
		"repelled from across the zone": {nodes(node("n", "a"), node("m", "a", app("x", away("db", zone)))), db, Repelled},
		"soft rules keep no pod out":    {nodes(node("n", "a", db)), app("x", away("db", zone), near("web", zone), softly), 0},
		"below a cap on the domain":     {nodes(node("n", "a", db)), capped, 0},
		"at the cap":                    {nodes(node("n", "a", db), node("m", "a", db)), capped, DomainCap},
		"a cap needs the label":         {nodes(node("n", "")), capped, DomainCap},
	})
}

func TestTerminatingPodsCanBeLeftOutOfRules(t *testing.T) {
	for _, ignored := range []bool{false, true} {
		s := stateOf(with(node("n", "a", app("db")), ending))
		if ignored {
			s.IgnoreTerminating()
		}
		if got := s.Fits(s.Class(app("x", away("db", host))), s.Node("n")); got != ignored {
			t.Errorf("with terminating pods ignored: %t, the pod fits: %t", ignored, got)
		}
	}
}

func TestStandInsCountOnlyWhereNeapHasASay(t *testing.T) {
	vague := app("x", func(s *model.Shape) { s.Assumed = model.Resources{model.Memory: 5 << 30} })
	coming := func(n *model.Node) { n.State = model.Upcoming }
	s := carefulState(node("ready", "a", vague), with(node("busy", "a", vague), coming))
	c := s.Class(vague)
	if !s.Fits(c, s.Node("ready")) || s.Fits(c, s.Node("busy")) || !s.LacksOnlyStandIns(c, s.Node("busy")) {
		t.Errorf("the ready node %v, and the one on its way %v", s.Check(c, s.Node("ready")), s.Check(c, s.Node("busy")))
	}
}
