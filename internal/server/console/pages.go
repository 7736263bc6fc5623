package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

// The browser's code needs no compiling. make build adds the charting library to
// web/src/vendor, and without it the pages show figures in place of charts.
//
//go:embed web/src
var web embed.FS

// Types are fixed here, since those that a computer is set up with may be wrong.
var contentTypes = map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".txt": "text/plain"}

func routePages(mux *http.ServeMux) {
	serve := func(w http.ResponseWriter, r *http.Request, name string) {
		data, err := fs.ReadFile(web, "web/src/"+name)
		if err != nil || contentTypes[path.Ext(name)] == "" {
			problem(w, http.StatusNotFound, "there is no such file")
			return
		}
		w.Header().Set("Content-Type", contentTypes[path.Ext(name)]+"; charset=utf-8")
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", fmt.Sprintf(`"%.16x"`, sha256.Sum256(data)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(data))
	}
	mux.HandleFunc("GET /assets/{name...}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, r.PathValue("name")) })
	// The one page holds no data, and draws whichever its address names.
	for _, pattern := range []string{"GET /{$}", "GET /new", "GET /clusters/"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html") && !strings.HasPrefix(r.URL.Path, apiRoot) {
			page, _ := fs.ReadFile(web, "web/src/index.html")
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			w.WriteHeader(http.StatusNotFound)
			_, _ = w.Write(page)
			return
		}
		problem(w, http.StatusNotFound, fmt.Sprintf("nothing answers %s here; the API is described at %s%s.json", r.Method, apiRoot, specPath))
	})
}
