package mailbox

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	"google.golang.org/api/secretmanager/v1"

	"github.com/muster-hpc/muster/internal/gapi"
)

// Secret reads a version of a secret in Secret Manager, with the same identity
// and arguments as Open.
func Secret(ctx context.Context, metadata Metadata, base http.RoundTripper, endpoint, name string) ([]byte, error) {
	options := []option.ClientOption{
		option.WithHTTPClient(&http.Client{Transport: gapi.Retrying(&bearer{metadata: metadata, base: base})}), option.WithTelemetryDisabled(),
	}
	if endpoint != "" {
		options = append(options, option.WithEndpoint(endpoint))
	}
	service, err := secretmanager.NewService(ctx, options...)
	if err != nil {
		return nil, err
	}
	version, err := service.Projects.Secrets.Versions.Access(name).Context(ctx).Do()
	refusal, refused := errors.AsType[*googleapi.Error](err)
	switch {
	case refused && refusal.Code == http.StatusForbidden:
		account, _ := metadata(ctx, "instance/service-accounts/default/email") // The advice will do without it.
		secret, _, _ := strings.Cut(name, "/versions/")
		return nil, fmt.Errorf("%s; if it exists, run gcloud secrets add-iam-policy-binding %s --member=serviceAccount:%s --role=roles/secretmanager.secretAccessor",
			strings.TrimSuffix(refusal.Message, "."), secret, account)
	case refused:
		return nil, errors.New(refusal.Message)
	case err != nil:
		return nil, err
	case version.Payload == nil:
		return nil, errors.New("it is empty")
	}
	return base64.StdEncoding.DecodeString(version.Payload.Data)
}
