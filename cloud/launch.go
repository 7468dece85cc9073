package cloud

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// Launcher is a provider that sells single machines.
type Launcher interface {
	Provider
	Catalog

	// Launch starts up to req.Count machines and returns without waiting for them to boot.
	//
	// A request that is repeated under the same token starts nothing more, and returns what the
	// first one started. Fewer machines than asked for come with an error. If that error is
	// Definite, the rest will never start; after any other, Neap repeats the request unchanged.
	Launch(ctx context.Context, req LaunchRequest) ([]Instance, error)
}

// LaunchRequest asks for a batch of like machines. Neap stores it before the first call.
type LaunchRequest struct {
	// Token is unique to the request: at most 64 lower-case letters, digits and hyphens.
	Token string `json:"token"`
	Pool  Pool   `json:"pool"`
	Count int    `json:"count"`
	// Choices are acceptable offerings of one capacity type, best first. The provider takes the best that it can get.
	Choices []Choice `json:"choices"`
	// Labels and Taints are what the nodes must join with, beside the labels of their offering.
	Labels map[string]string `json:"labels,omitempty"`
	Taints []corev1.Taint    `json:"taints,omitempty"`
	// Prepared is what Prepare returned, if the provider is a Preparer.
	Prepared []byte `json:"prepared,omitempty"`
	// Introduce says that the machines need an IntroductionToken. It is set only for an IntroductionCarrier.
	Introduce bool `json:"introduce,omitempty"`
	// IntroductionToken is what Nomad clients show in order to join. Launch gets it, and Prepare need not.
	// It is never stored, so it alone may differ when another process repeats the request.
	IntroductionToken Secret `json:"-"`
}

// IntroductionCarrier is a Launcher that hands a request's IntroductionToken to its machines, and
// keeps it out of all that outlasts the boot or is shown to others: tags, labels, templates and errors.
type IntroductionCarrier interface {
	// CheckIntroduction says why the pool's machines cannot be given a token, or returns nil. It must not block.
	CheckIntroduction(pool Pool) error
}

// Preparer is a Launcher whose call to the cloud depends on things that change, such as the
// newest image. Neap stores what Prepare returns, so that a retry, even by another process,
// repeats the very same call.
type Preparer interface {
	// Prepare resolves the request without starting any machine. The result holds no secret
	// and is at most 16 KiB.
	Prepare(ctx context.Context, req LaunchRequest) ([]byte, error)
}
