// Package supply is a snapshot's offerings, compiled for the planner: what is on sale, to whom, and within which limits.
// It chooses nothing.
//
// Begin with Catalog. It has an Offer for each offering, sorted into the Tiers in which they are tried, and into
// Profiles, which are the sets of offers that no rule can tell apart except by size. It has three parts:
//
//   - Eligibility says which profiles may be bought for a class of pods.
//   - Limits keeps every limit as a budget on which launches draw.
//   - Estimator says roughly what pods cost, without asking the packer.
package supply
