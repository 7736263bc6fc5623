package plan

import "time"

// An ImageStatus is an image that muster built from a recipe.
type ImageStatus struct {
	Name    string    `json:"name"`
	Project string    `json:"project"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	// Ready is false while the image is being made or deleted.
	Ready bool `json:"ready"`
	// Base is the one image that it was built from.
	Base   string `json:"base"`
	Arch   string `json:"arch"`
	Driver string `json:"driver"`
	Slurm  string `json:"slurm"`
	Plugin string `json:"plugin"`
	// UsedBy names the clusters whose description or machines have it, and any other
	// disk of the project that was made from it.
	UsedBy []string `json:"usedBy"`
}
