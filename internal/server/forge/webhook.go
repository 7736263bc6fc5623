package forge

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// MaxWebhook is the size in bytes of the largest webhook that is read.
const MaxWebhook = 5 << 20

// maxParsed is how much of a webhook is held in memory. Anyone can make muster
// read one, since the signature covers it to its end.
const maxParsed = 128 << 10

// The reasons to refuse a webhook.
var (
	ErrUnsigned  = errors.New("the webhook is not signed with the secret")
	ErrOversized = fmt.Errorf("the webhook is over %d MiB", MaxWebhook>>20)
	ErrMalformed = errors.New("the event cannot be understood")
)

// ParseWebhook reads a delivery from either forge. It parses nothing until the
// signature has been checked, and with an empty secret refuses everything. The
// event of a delivery that is too long to hold has only its Kind.
func ParseWebhook(r *http.Request, secret []byte) (Event, error) {
	if r.ContentLength > MaxWebhook {
		return Event{}, ErrOversized
	}
	hub := strings.TrimPrefix(r.Header.Get("X-Hub-Signature-256"), "sha256=")
	claimed, err := hex.DecodeString(cmp.Or(hub, r.Header.Get("X-Gitea-Signature")))
	if err != nil || len(claimed) != sha256.Size || len(secret) == 0 {
		return Event{}, ErrUnsigned
	}
	payload, err := io.ReadAll(io.LimitReader(r.Body, maxParsed))
	if err != nil {
		return Event{}, fmt.Errorf("read the webhook: %w", err)
	}

	// Of a form, GitHub signs the whole and Gitea the payload.
	ofWhole, ofPayload := hmac.New(sha256.New, secret), hmac.New(sha256.New, secret)
	ofWhole.Write(payload)
	held, signing := int64(len(payload)), io.Writer(ofWhole)
	escaped, isForm := bytes.CutPrefix(payload, []byte("payload="))
	if isForm {
		form := &unescaper{out: ofPayload}
		payload = form.next(escaped)
		ofPayload.Write(payload)
		signing = io.MultiWriter(ofWhole, form)
	}
	rest, err := io.Copy(signing, io.LimitReader(r.Body, MaxWebhook+1-held))

	name := cmp.Or(r.Header.Get("X-GitHub-Event"), r.Header.Get("X-Gitea-Event"))
	switch {
	case err != nil:
		return Event{}, fmt.Errorf("read the webhook: %w", err)
	case held+rest > MaxWebhook:
		return Event{}, ErrOversized
	case !hmac.Equal(ofWhole.Sum(nil), claimed) && (!isForm || !hmac.Equal(ofPayload.Sum(nil), claimed)):
		return Event{}, ErrUnsigned
	case rest > 0:
		return Event{Kind: kindOf(name)}, nil
	}
	return ParseEvent(name, payload)
}

// An unescaper decodes a form's value that arrives in pieces.
type unescaper struct {
	out io.Writer
	// split is the start of an escape that the next piece completes.
	split string
}

// next returns what a piece stands for. One that is not validly escaped stands
// for itself, so that it still counts against the signature.
func (u *unescaper) next(piece []byte) []byte {
	text := u.split + string(piece)
	u.split = ""
	if i := strings.LastIndexByte(text, '%'); i >= 0 && len(text)-i < len("%00") {
		text, u.split = text[:i], text[i:]
	}
	if plain, err := url.QueryUnescape(text); err == nil {
		text = plain
	}
	return []byte(text)
}

func (u *unescaper) Write(piece []byte) (int, error) {
	_, err := u.out.Write(u.next(piece))
	return len(piece), err
}
