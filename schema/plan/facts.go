package plan

// Facts are what a provider has read for policy alone.
type Facts struct{}
