package server

import (
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/time/rate"

	"github.com/muster-hpc/muster/internal/server/forge"
)

// Webhooks are taken at this rate. Signed ones and the others are counted apart,
// so that no stranger can use up the forge's share.
const (
	webhooksPerSecond = 50
	webhookBurst      = 500
)

func newWebhookLimit() *rate.Limiter { return rate.NewLimiter(webhooksPerSecond, webhookBurst) }

// webhook takes a delivery only as a reason to look. Nothing in it is acted on,
// so one that is replayed, late or about another repo does no harm.
func (s *server) webhook(w http.ResponseWriter, r *http.Request) {
	reply := func(result string, code int, text string) {
		s.metrics.webhooks.WithLabelValues(result).Inc()
		answer(w, code, text)
	}
	key, keyErr := s.WebhookSecret()
	event, err := forge.ParseWebhook(r, []byte(key))
	limit := s.unsignedHooks
	if err == nil || errors.Is(err, forge.ErrMalformed) {
		limit = s.signedHooks
	}

	switch {
	case !limit.Allow():
		w.Header().Set("Retry-After", "1")
		reply("throttled", http.StatusTooManyRequests, fmt.Sprintf("that is over %d webhooks a second; send only push and pull request events", webhooksPerSecond))
	case key == "":
		if keyErr != nil {
			s.Log.Error("cannot check a webhook", "error", keyErr)
		}
		reply("disabled", http.StatusForbidden, "webhooks are refused until muster is given MUSTER_WEBHOOK_SECRET")
	case errors.Is(err, forge.ErrOversized):
		reply("oversized", http.StatusRequestEntityTooLarge, forge.ErrOversized.Error())
	case errors.Is(err, forge.ErrUnsigned):
		reply("unsigned", http.StatusUnauthorized, forge.ErrUnsigned.Error())
	case err != nil:
		reply("malformed", http.StatusBadRequest, forge.ErrMalformed.Error())
	default:
		s.heed(event)
		reply("accepted", http.StatusAccepted, "accepted")
	}
}

// heed wakes whoever an event concerns. A push that names no ref may be to the branch.
func (s *server) heed(event forge.Event) {
	rev := s.revision.Load()
	if event.Kind == forge.EventPush && (rev == nil || event.Ref == "" || event.Ref == "refs/heads/"+rev.branch) {
		s.passAfterFetch.Store(true)
		s.fetchNow.ring()
	} else if event.Kind == forge.EventPullRequest {
		s.previews.wake.ring()
	}
}
