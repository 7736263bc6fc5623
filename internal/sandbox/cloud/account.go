package cloud

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	iam "google.golang.org/api/iam/v1"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

const (
	accountDomain = ".iam.gserviceaccount.com"
	defaultSuffix = "-compute@developer.gserviceaccount.com"
	// propagation is how long other services take to learn of a new account.
	propagation = 600 * time.Millisecond
)

// An account is a service account, keyed by its email.
type account struct {
	Account  *iam.ServiceAccount
	UsableAt time.Time
}

func defaultAccount(project string) string { return fmt.Sprint(projectNumber(project), defaultSuffix) }

// usableAccount returns the unique ID of an account that other services know.
func (c *Cloud) usableAccount(email string) (id string, ok bool) {
	if number, isDefault := strings.CutSuffix(email, defaultSuffix); isDefault {
		return number, true
	}
	a := c.accounts.get(email)
	if a == nil || !c.opts.Instant && c.opts.Now().Before(a.UsableAt) {
		return "", false
	}
	return a.Account.UniqueId, true
}

func (c *Cloud) routeAccounts() {
	const base = " /v1/projects/{project}/serviceAccounts"
	c.add(route{service: iamService, pattern: "POST" + base, handle: c.createAccount})
	c.add(route{service: iamService, pattern: "GET" + base, query: []string{"pageSize", "pageToken"}, handle: c.listAccounts})
	c.add(route{service: iamService, pattern: "GET" + base + "/{account}", handle: func(q *call) (any, error) { return c.findAccount(q) }})
	c.add(route{service: iamService, pattern: "DELETE" + base + "/{account}", handle: c.deleteAccount})
}

var accountIDPattern = regexp.MustCompile(`^[a-z][-a-z0-9]{4,28}[a-z0-9]$`)

func (c *Cloud) createAccount(q *call) (any, error) {
	var req iam.CreateServiceAccountRequest
	if err := decodeJSON(q.body, &req); err != nil {
		return nil, err
	}
	return c.newAccount(q.PathValue("project"), req, c.opts.Now().Add(propagation))
}

func (c *Cloud) addAccount(a control.Account) error {
	if c.accounts.get(a.Email()) != nil {
		return nil
	}
	_, err := c.newAccount(a.Project, iam.CreateServiceAccountRequest{AccountId: a.ID}, c.opts.Now())
	return err
}

func (c *Cloud) newAccount(project string, req iam.CreateServiceAccountRequest, usableAt time.Time) (*iam.ServiceAccount, error) {
	if req.ServiceAccount == nil {
		req.ServiceAccount = &iam.ServiceAccount{}
	}
	email := req.AccountId + "@" + project + accountDomain
	switch {
	case checkProject(project) != nil:
		return nil, checkProject(project)
	case !accountIDPattern.MatchString(req.AccountId):
		return nil, invalidField("accountId", req.AccountId, "It must have 6 to 30 characters and match '%s'.", accountIDPattern)
	case len(req.ServiceAccount.DisplayName) > 100 || len(req.ServiceAccount.Description) > 256:
		return nil, invalid("A display name has at most 100 bytes, and a description at most 256.")
	case c.accounts.get(email) != nil:
		return nil, refuse(http.StatusConflict, "alreadyExists", "Service account %s already exists within project projects/%s.", req.AccountId, project)
	}
	id := fmt.Sprint("10", newID())
	a := &iam.ServiceAccount{
		Name: "projects/" + project + "/serviceAccounts/" + email, ProjectId: project, Email: email, UniqueId: id, Oauth2ClientId: id,
		DisplayName: req.ServiceAccount.DisplayName, Description: req.ServiceAccount.Description, Etag: *freshFingerprint(),
	}
	c.accounts.put(email, &account{Account: a, UsableAt: usableAt})
	return a, nil
}

// findAccount takes an email or a unique ID, and "-" for any project.
func (c *Cloud) findAccount(q *call) (*iam.ServiceAccount, error) {
	project, name := q.PathValue("project"), q.PathValue("account")
	for email, a := range c.accounts.rows {
		if (email == name || a.Account.UniqueId == name) && (project == everywhere || project == a.Account.ProjectId) {
			return a.Account, nil
		}
	}
	if project == everywhere {
		// With a wildcard, Google does not reveal that the account is missing.
		return nil, refuse(http.StatusForbidden, "forbidden", "Permission 'iam.serviceAccounts.get' denied on resource (or it may not exist).")
	}
	return nil, refuse(http.StatusNotFound, "notFound", "Unknown service account %s", name)
}

func (c *Cloud) listAccounts(q *call) (any, error) {
	accounts, next, err := page(q, "pageSize", 100, c.accounts.keys(""), func(email string) (*iam.ServiceAccount, bool) {
		a := c.accounts.get(email).Account
		return a, a.ProjectId == q.PathValue("project")
	})
	return &iam.ListServiceAccountsResponse{Accounts: accounts, NextPageToken: next}, err
}

func (c *Cloud) deleteAccount(q *call) (any, error) {
	a, err := c.findAccount(q)
	if err != nil {
		return nil, err
	}
	c.accounts.put(a.Email, nil)
	c.orphanBindings(a.Email, a.UniqueId)
	return &iam.Empty{}, nil
}
