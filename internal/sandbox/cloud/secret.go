package cloud

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/api/secretmanager/v1"

	"github.com/muster-hpc/muster/internal/sandbox/control"
)

const secretService = "secretmanager"

// A secret has its versions, the first first. Its policy lets in each service
// account of its own project.
type secret struct{ Versions []string }

func (c *Cloud) routeSecrets() {
	c.add(route{service: secretService, pattern: "GET /v1/projects/{project}/secrets/{secret}/versions/{version}", handle: c.accessSecret})
}

func (c *Cloud) addSecret(s control.Secret) error {
	if err := cmp.Or(checkProject(s.Project), checkName("name", s.Name)); err != nil {
		return err
	}
	key := s.Project + "/" + s.Name
	c.secrets.put(key, &secret{append(slices.Clone(cmp.Or(c.secrets.get(key), &secret{}).Versions), s.Text)})
	return nil
}

func (c *Cloud) accessSecret(q *call) (any, error) {
	project, name := q.PathValue("project"), q.PathValue("secret")
	version, ok := strings.CutSuffix(q.PathValue("version"), ":access")
	if !ok {
		return nil, notModelled("a secret version's metadata")
	}
	found := c.secrets.get(project + "/" + name)
	if q.guest != nil {
		// Google does not tell one who has no role whether the secret exists.
		inst, _ := q.guest.self()
		if found == nil || inst == nil || !strings.HasSuffix(inst.ServiceAccounts[0].GetEmail(), "@"+project+accountDomain) {
			return nil, refuse(http.StatusForbidden, "forbidden", "Permission 'secretmanager.versions.access' denied for resource 'projects/%s/secrets/%s/versions/%s' (or it may not exist).", project, name, version)
		}
	}
	versions := cmp.Or(found, &secret{}).Versions
	n, _ := strconv.Atoi(version)
	if version == "latest" {
		n = len(versions)
	}
	full := fmt.Sprintf("projects/%d/secrets/%s/versions/%d", projectNumber(project), name, n)
	if n < 1 || n > len(versions) {
		return nil, refuse(http.StatusNotFound, "notFound", "Secret Version [%s] not found.", full)
	}
	return &secretmanager.AccessSecretVersionResponse{Name: full, Payload: &secretmanager.SecretPayload{Data: base64.StdEncoding.EncodeToString([]byte(versions[n-1]))}}, nil
}
