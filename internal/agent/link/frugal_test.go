//go:build linux

package link

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

type countingWriter struct {
	*httptest.ResponseRecorder
	sizes []int
}

func (w *countingWriter) Write(data []byte) (int, error) {
	w.sizes = append(w.sizes, len(data))
	return w.ResponseRecorder.Write(data)
}

func TestALargeReplyArrivesWholeInSmallFrames(t *testing.T) {
	reply := bytes.Repeat([]byte("0123456"), frameBytes)
	reply = append(reply, "end"...)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if n, err := w.Write(reply); n != len(reply) || err != nil {
			t.Errorf("wrote %d of %d bytes: %v", n, len(reply), err)
		}
	})}
	frugal(server)
	w := &countingWriter{ResponseRecorder: httptest.NewRecorder()}
	server.Handler.ServeHTTP(w, &http.Request{ProtoMajor: 2})
	if !bytes.Equal(w.Body.Bytes(), reply) || slices.Max(w.sizes) > frameBytes {
		t.Errorf("%d bytes arrived, in writes of %v", w.Body.Len(), w.sizes)
	}
}
