package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/iam/v1"
	"google.golang.org/api/storage/v1"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/providers"
	"github.com/muster-hpc/muster/schema/plan"
)

// expandMailbox returns the bucket, the head's account, and what joins them.
func (e expansion) expandMailbox() []plan.Resource {
	return []plan.Resource{
		{Ref: e.mailbox(), Native: bucketRecipe{e.site}, Fields: map[string]string{"region": e.GCP.Region()}},
		{Ref: e.account(), Native: accountRecipe{e.site}, Needs: []plan.Ref{e.mailbox()}},
		{
			Ref: e.access(), Native: accessRecipe{e.site}, Needs: []plan.Ref{e.mailbox(), e.account()},
			Fields: map[string]string{"read": "the mailbox", "write": wire.ReportPrefix},
		},
	}
}

type bucketRecipe struct{ site }

func (bucketRecipe) target(plan.Ref) string { return "" }

func (r bucketRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	_, err := p.storage.Buckets.Insert(r.GCP.Project, &storage.Bucket{
		Name: c.Name, Location: r.GCP.Region(), Labels: r.marks(),
		IamConfiguration: &storage.BucketIamConfiguration{
			// Conditions on a binding need uniform access.
			UniformBucketLevelAccess: &storage.BucketIamConfigurationUniformBucketLevelAccess{Enabled: true},
			PublicAccessPrevention:   "enforced",
		},
		// Otherwise every overwritten report would be kept, and billed, for a week.
		SoftDeletePolicy: &storage.BucketSoftDeletePolicy{ForceSendFields: []string{"RetentionDurationSeconds"}},
	}).Context(ctx).Do()
	if !hasStatus(err, http.StatusConflict) {
		return "", err
	}
	// The bucket is made before there is a lease, so a rival may have won. Only
	// the project's own list shows that it is not a stranger's.
	own, err := p.storage.Buckets.List(r.GCP.Project).Prefix(c.Name).Context(ctx).Do()
	if err == nil && len(own.Items) == 0 {
		err = fmt.Errorf("%w: bucket %s belongs to another project; give the cluster or the fleet another name", providers.ErrRefused, c.Name)
	}
	return "", err
}

// removeBucket deletes every object first, since Google deletes only an empty bucket.
func (p *Provider) removeBucket(ctx context.Context, name string) error {
	err := p.storage.Objects.List(name).Versions(true).Fields("nextPageToken", "items(name,generation)").
		Pages(ctx, func(page *storage.Objects) error {
			var deletes errgroup.Group
			deletes.SetLimit(parallelCalls)
			for _, object := range page.Items {
				deletes.Go(func() error {
					if err := p.storage.Objects.Delete(name, object.Name).Generation(object.Generation).Context(ctx).Do(); !hasStatus(err, http.StatusNotFound) {
						return err
					}
					return nil
				})
			}
			return deletes.Wait()
		})
	if err != nil {
		return err
	}
	return p.storage.Buckets.Delete(name).Context(ctx).Do()
}

func (s *survey) listMailboxes(ctx context.Context) error {
	mailboxes := map[string]bool{}
	err := s.storage.Buckets.List(s.project).Prefix("muster-").Fields("nextPageToken", "items(name,location,labels)").
		Pages(ctx, func(page *storage.Buckets) error {
			for _, bucket := range page.Items {
				mailboxes[bucket.Name] = s.owns(bucket.Labels)
				s.add(bucket.Labels, plan.Resource{
					Ref: s.ref(plan.Mailbox, "", bucket.Name), Fields: map[string]string{"region": strings.ToLower(bucket.Location)},
				})
			}
			return nil
		})
	var reads errgroup.Group
	reads.SetLimit(4 * parallelCalls)
	for _, c := range s.sites {
		if mailboxes[c.bucket()] {
			mailboxes[c.bucket()] = false // A cluster may be asked about twice.
			reads.Go(func() error {
				s.readAccess(ctx, c)
				return nil
			})
		}
	}
	return errors.Join(err, reads.Wait())
}

func (s *survey) readAccess(ctx context.Context, c site) {
	policy, err := s.storage.Buckets.GetIamPolicy(c.bucket()).OptionsRequestedPolicyVersion(3).Context(ctx).Do()
	if err != nil {
		s.fail(fmt.Errorf("read the access policy of bucket %s: %w", c.bucket(), explain(err)), func(other site) bool { return other.Name == c.Name })
	} else if len(accessRecipe{c}.lacking(policy)) == 0 {
		s.add(c.marks(), plan.Resource{Ref: c.access(), Native: accessRecipe{c}, Fields: map[string]string{"read": "the mailbox", "write": wire.ReportPrefix}})
	}
}

type accountRecipe struct{ site }

func (accountRecipe) target(plan.Ref) string { return "" }

func (r accountRecipe) start(ctx context.Context, p *Provider, c plan.Change) (string, error) {
	_, err := p.iam.Projects.ServiceAccounts.Create("projects/"+r.GCP.Project, &iam.CreateServiceAccountRequest{
		AccountId:      c.Name,
		ServiceAccount: &iam.ServiceAccount{DisplayName: "Head of cluster " + r.Name, Description: r.description()},
	}).Context(ctx).Do()
	if hasStatus(err, http.StatusConflict) {
		return "", nil // The next listing shows whose it is.
	}
	return "", err
}

func (s *survey) listAccounts(ctx context.Context) error {
	return s.iam.Projects.ServiceAccounts.List("projects/"+s.project).PageSize(100).
		Pages(ctx, func(page *iam.ListServiceAccountsResponse) error {
			for _, account := range page.Accounts {
				id, _, _ := strings.Cut(account.Email, "@")
				s.add(described(account.Description), plan.Resource{Ref: s.ref(plan.Account, "", id), ID: account.UniqueId})
			}
			return nil
		})
}

type accessRecipe struct{ site }

func (accessRecipe) target(plan.Ref) string { return "" }

// lacking returns the head's bindings that a bucket's policy does not have.
// They let it read its orders, and write nothing but reports.
func (r accessRecipe) lacking(policy *storage.Policy) []*storage.PolicyBindings {
	head := "serviceAccount:" + r.accountEmail()
	wanted := []*storage.PolicyBindings{
		{Role: "roles/storage.objectViewer", Members: []string{head}},
		{Role: "roles/storage.objectUser", Members: []string{head}, Condition: &storage.Expr{
			Title:      "reports only",
			Expression: fmt.Sprintf("resource.name.startsWith(%q)", "projects/_/buckets/"+r.bucket()+"/objects/"+wire.ReportPrefix),
		}},
	}
	expression := func(b *storage.PolicyBindings) string {
		if b.Condition == nil {
			return ""
		}
		return b.Condition.Expression
	}
	return slices.DeleteFunc(wanted, func(want *storage.PolicyBindings) bool {
		return slices.ContainsFunc(policy.Bindings, func(have *storage.PolicyBindings) bool {
			return have.Role == want.Role && expression(have) == expression(want) && slices.Contains(have.Members, head)
		})
	})
}

func (r accessRecipe) start(ctx context.Context, p *Provider, _ plan.Change) (string, error) {
	policy, err := p.storage.Buckets.GetIamPolicy(r.bucket()).OptionsRequestedPolicyVersion(3).Context(ctx).Do()
	if err != nil {
		return "", err
	}
	policy.Version, policy.Bindings = 3, append(policy.Bindings, r.lacking(policy)...)
	_, err = p.storage.Buckets.SetIamPolicy(r.bucket(), policy).Context(ctx).Do()
	if hasStatus(err, http.StatusBadRequest) {
		// The reason is not wrapped, since this refusal is not final.
		return "", errors.New("a new account takes a moment to be known to Storage, which says: " + explain(err).Error())
	}
	return "", err
}

// revoke takes the head out of the bucket's policy, and leaves everyone else in.
func (r accessRecipe) revoke(ctx context.Context, p *Provider) error {
	policy, err := p.storage.Buckets.GetIamPolicy(r.bucket()).OptionsRequestedPolicyVersion(3).Context(ctx).Do()
	if err != nil {
		return err
	}
	head := "serviceAccount:" + r.accountEmail()
	for _, binding := range policy.Bindings {
		binding.Members = slices.DeleteFunc(binding.Members, func(member string) bool {
			return member == head || strings.HasPrefix(member, "deleted:"+head+"?")
		})
	}
	policy.Version = 3
	policy.Bindings = slices.DeleteFunc(policy.Bindings, func(b *storage.PolicyBindings) bool { return len(b.Members) == 0 })
	_, err = p.storage.Buckets.SetIamPolicy(r.bucket(), policy).Context(ctx).Do()
	return err
}
