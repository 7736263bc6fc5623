// Package capture copies the calls that a sandbox answers, so that tests can
// hold them to Google's descriptions of its APIs.
package capture

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
)

// An Exchange is a request and its reply, without credentials and without the
// contents of objects.
type Exchange struct {
	// Service is the first label of the API's host, such as "compute". It is
	// empty if the sandbox has no route for the request.
	Service string
	Method  string
	// URI is the escaped path and the query.
	URI string
	// FieldMask is the X-Goog-FieldMask header.
	FieldMask string `json:",omitempty"`
	// Request is the body, or the metadata of an upload.
	Request string `json:",omitempty"`
	// Status is zero if the connection was cut, or the reply had only headers.
	Status int
	Reply  string `json:",omitempty"`
}

// A Witness is told of each exchange, from many goroutines.
type Witness func(Exchange)

// Tap returns a handler that does what next does, and then tells the witness.
// A nil witness costs nothing.
func (witness Witness) Tap(service string, next http.HandlerFunc) http.HandlerFunc {
	if witness == nil {
		return next
	}
	return func(w http.ResponseWriter, r *http.Request) {
		e := Exchange{
			Service: service, Method: r.Method, URI: r.URL.RequestURI(), Request: peekBody(r),
			FieldMask: strings.Join(r.Header.Values("X-Goog-FieldMask"), ","),
		}
		reply := &replyCopy{ResponseWriter: w, media: r.URL.Query().Get("alt") == "media"}
		next(reply, r)
		e.Status, e.Reply = reply.status, reply.body.String()
		witness(e)
	}
}

// peekBody returns the JSON that a request carries, and leaves the body to be
// read again. A body that breaks off counts as none.
func peekBody(r *http.Request) string {
	query := r.URL.Query()
	if r.Body == nil || query.Get("uploadType") == "media" || query.Has("upload_id") {
		return ""
	}
	var read bytes.Buffer
	body := io.TeeReader(r.Body, &read)
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&read, r.Body), r.Body}
	if query.Get("uploadType") == "multipart" {
		_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
		first, err := multipart.NewReader(body, params["boundary"]).NextRawPart()
		if err != nil {
			return ""
		}
		body = first
	}
	text, err := io.ReadAll(body)
	if err != nil {
		return ""
	}
	return string(text)
}

type replyCopy struct {
	http.ResponseWriter
	// media is set when a reply that succeeds is an object's contents.
	media  bool
	status int
	body   bytes.Buffer
}

func (c *replyCopy) WriteHeader(status int) {
	c.status = status
	c.ResponseWriter.WriteHeader(status)
}

func (c *replyCopy) Write(data []byte) (int, error) {
	if c.status == 0 {
		c.status = http.StatusOK
	}
	if !c.media || c.status >= http.StatusBadRequest {
		c.body.Write(data)
	}
	return c.ResponseWriter.Write(data)
}

// Unwrap lets http.ResponseController reach the connection.
func (c *replyCopy) Unwrap() http.ResponseWriter { return c.ResponseWriter }
