package schema

import "fmt"

// HeadName returns the name of the cluster's head.
func (c Cluster) HeadName() string {
	if c.Hosts != nil {
		return c.Hosts.Head.Name
	}
	return c.Name + "-head"
}

// LoginName returns the name of the cluster's login node, which on existing hosts
// may be the head's. A Kubernetes cluster has none.
func (c Cluster) LoginName() string {
	switch {
	case c.Kubernetes != nil:
		return ""
	case c.Hosts != nil:
		return c.Hosts.Login.Name
	}
	return c.MachineName("login", 1)
}

// MachineName returns the name of a pool's nth machine, counting from one.
func (c Cluster) MachineName(pool string, n int) string {
	return fmt.Sprintf("%s-%s-%03d", c.Name, pool, n)
}
