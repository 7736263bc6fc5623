package gcp

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/option"
)

func TestAGeneratedClientDoesNotRetryWhatTheTransportGaveUpOn(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = w.Write([]byte(`{"error": {"code": 503, "message": "The zone is away."}}`))
	}))
	defer server.Close()
	client, err := compute.NewInstancesRESTClient(t.Context(),
		option.WithEndpoint(server.URL), option.WithHTTPClient(&http.Client{Transport: final{server.Client().Transport}}))
	if err != nil {
		t.Fatal(err)
	}
	_, err = client.Get(t.Context(), &computepb.GetInstanceRequest{Project: "p", Zone: "z", Instance: "i"})
	if !hasStatus(err, http.StatusServiceUnavailable) || !strings.HasPrefix(explain(err).Error(), "The zone is away.") || calls.Load() != 1 {
		t.Errorf("after %d calls: %v", calls.Load(), err)
	}
}
