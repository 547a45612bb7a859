package ui

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/graft/graft/internal/view"
)

//go:embed templates static
var files embed.FS

// templates are parsed at the first request, which spares every other command. Each screen defines "content".
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"tone":      toneOf,
		"count":     view.Count,
		"stamp":     func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
		"targetURL": targetURL,
		"diffLines": diffLines,
	}).ParseFS(files, "templates/shared/*.html"))
	screens, _ := fs.Glob(files, "templates/*.html") // The pattern is well-formed.
	parsed := map[string]*template.Template{}
	for _, file := range screens {
		parsed[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, file))
	}
	return parsed
})

// render takes "layout" for a whole document, "screen" for what changes in it, or "part" for a piece that is loaded apart.
func (p page) render(extent string) ([]byte, error) {
	var html bytes.Buffer
	err := templates()[p.template].ExecuteTemplate(&html, extent, p)
	return html.Bytes(), err
}

func (p page) write(w http.ResponseWriter, extent string) {
	html, err := p.render(extent)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(p.code)
	_, _ = w.Write(html) // The browser has gone.
}
