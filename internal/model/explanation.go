package model

import "time"

// Explanation answers why a node stays or a pod waits.
type Explanation struct {
	// Subject is "node/NAME" or "pod/NAMESPACE/NAME".
	Subject string `json:"subject"`
	Reason  Reason `json:"reason"`
	// Summary is the answer in one sentence.
	Summary string `json:"summary"`
	// Blockers are all that keep a node, or for a pod what rules out each pool.
	Blockers []Blocker `json:"blockers"`
	// Node is where a pod runs, or the node or launch that is coming for it.
	Node string `json:"node,omitempty"`
	// HourlyCost is the price of keeping a node, or of the machine that is to be bought for a pod.
	HourlyCost float64 `json:"hourlyCost,omitempty"`
	// Estimated says that HourlyCost is a guess.
	Estimated bool      `json:"estimated,omitempty"`
	NextCheck time.Time `json:"nextCheck,omitzero"`
}
