package gcp

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/muster-hpc/muster/schema"
	"github.com/muster-hpc/muster/schema/plan"
)

// A site gives the names and places of a cluster's resources. Names follow
// from the description alone, which is how a create that was cut off is found
// again. Changing one would orphan every existing cluster's resource.
type site struct{ schema.Cluster }

func (s site) global(kind plan.Kind, name string) plan.Ref {
	return plan.Ref{Kind: kind, Scope: s.GCP.Project, Name: name}
}

func (s site) regional(kind plan.Kind, name string) plan.Ref {
	return plan.Ref{Kind: kind, Scope: s.GCP.Project + "/" + s.GCP.Region(), Name: name}
}

func (s site) zonal(kind plan.Kind, name string) plan.Ref {
	return plan.Ref{Kind: kind, Scope: s.GCP.Project + "/" + s.GCP.Zone, Name: name}
}

func (s site) mailbox() plan.Ref   { return s.global(plan.Mailbox, s.bucket()) }
func (s site) account() plan.Ref   { return s.global(plan.Account, s.accountID()) }
func (s site) access() plan.Ref    { return s.global(plan.Access, s.HeadName()) }
func (s site) internal() plan.Ref  { return s.global(plan.Firewall, s.Name+"-internal") }
func (s site) nat() plan.Ref       { return s.regional(plan.NAT, s.Name+"-nat") }
func (s site) stateDisk() plan.Ref { return s.zonal(plan.Volume, s.Name+"-state") }

func (s site) network() plan.Ref {
	return plan.Ref{Kind: plan.Network, Scope: s.networkProject(), Name: cmp.Or(s.GCP.Network, s.Name+"-net")}
}

func (s site) subnet() plan.Ref {
	return plan.Ref{Kind: plan.Subnet, Scope: s.networkProject() + "/" + s.GCP.Region(), Name: cmp.Or(s.GCP.Subnet, s.Name+"-subnet")}
}

// stem starts the names of what is made for a pool, and leaves them 13 characters.
func (s site) stem(pool string) string {
	stem := s.Name + "-" + pool
	if sum := sha256.Sum256([]byte(stem)); len(stem) > 50 {
		return fmt.Sprintf("%.41s-%x", stem, sum[:4])
	}
	return stem
}

func (s site) address(machine string) plan.Ref { return s.regional(plan.Address, machine) }

// rule names one of the config's firewall rules. The digest keeps it apart from
// keys that differ only in a dot or beyond the cut, and from other clusters'.
func (s site) rule(key string) plan.Ref {
	sum := sha256.Sum256([]byte(s.Name + "/" + key))
	return s.global(plan.Firewall, fmt.Sprintf("%.54s-%x", s.Name+"-"+strings.ReplaceAll(key, ".", "-"), sum[:4]))
}

// bucket must be unique across Google, and may not look like Google's own.
func (s site) bucket() string {
	return fmt.Sprintf("muster-%s-%s", strings.NewReplacer("goog", "g", "g00g", "g").Replace(s.Name), s.digest(12))
}

// accountID fits the limit of 30 characters.
func (s site) accountID() string {
	return fmt.Sprintf("muster-%.14s-%s", s.Name, s.digest(8))
}

func (s site) accountEmail() string { return s.accountID() + s.accountDomain() }

// accountDomain ends the email of each account that is made in the project.
func (s site) accountDomain() string {
	// A project of the form example.com:name has accounts at name.example.com.
	project := s.GCP.Project
	if domain, name, ok := strings.Cut(project, ":"); ok {
		project = name + "." + domain
	}
	return "@" + project + ".iam.gserviceaccount.com"
}

func (s site) digest(length int) string {
	sum := sha256.Sum256([]byte(s.GCP.Project + "/" + s.Fleet + "/" + s.Name))
	return hex.EncodeToString(sum[:])[:length]
}

// link returns the partial URL of a Compute resource.
func link(ref plan.Ref, collection string) string {
	return container(ref.Scope) + "/" + collection + "/" + ref.Name
}

// container turns a scope into the part of a Compute URL that precedes a collection.
func container(scope string) string {
	switch project, location, _ := strings.Cut(scope, "/"); {
	case location == "":
		return "projects/" + project + "/global"
	case strings.Count(location, "-") == 1:
		return "projects/" + project + "/regions/" + location
	default:
		return "projects/" + project + "/zones/" + location
	}
}

// partial strips the host and API version from a URL, as Google echoes them.
func partial(url string) string {
	if _, rest, ok := strings.Cut(url, "/projects/"); ok && !strings.HasPrefix(url, "projects/") {
		return "projects/" + rest
	}
	return url
}

// last returns the name that ends a URL.
func last(url string) string { return url[strings.LastIndexByte(url, '/')+1:] }

// timeOf reads one of Google's timestamps. It is zero if there is none.
func timeOf(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t.UTC()
}
