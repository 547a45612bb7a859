// Package ui is the web page of 'graft ui': four screens over the views, and the actions on a rollout.
//
// A screen is a function from a URL to data, which a template renders on the server. Screens read
// only the mirror, so an open page costs the source its watches; the script swaps in each new rendering.
// An action reads the source itself, and writes only if what it showed is still so.
package ui

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/ui/mirror"
	"github.com/graft/graft/internal/view"
)

// Options are the user's way into the source.
type Options struct {
	// Reader and Source go to the source itself.
	Reader view.Reader
	Source client.Client
	// OnlyNamespace keeps the page to the Reader's namespace.
	OnlyNamespace bool
	// Author is who the history names for an action.
	Author string
}

// Server serves the page to whoever has its URL.
type Server struct {
	Options

	token  string
	mirror *mirror.Mirror
	latest snapshots
}

// New starts the watches, which end with ctx.
func New(ctx context.Context, options Options) (_ *Server, err error) {
	s := &Server{Options: options, token: rand.Text()}
	if s.mirror, err = mirror.New(ctx, s.Reader.Config, s.Reader.Namespace, s.OnlyNamespace); err != nil {
		return nil, err
	}
	s.sourceState(fleetKinds) // They load while the user opens the browser.
	return s, nil
}

// URL holds the token.
func (s *Server) URL(listener net.Listener) string {
	return "http://" + listener.Addr().String() + "/" + s.token + "/"
}

// Serve returns when ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: guard(s.token, s.routes()), ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Its error would be that of a listener which is done with.
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// screen is one kind of page.
type screen struct {
	// template names the file, and section the link in the header that it belongs to.
	template, section string
	// needs are the kinds that it waits for. It shows those of mayLack as they come.
	needs, mayLack []mirror.Kind
	// isStill says that it does not follow changes.
	isStill bool
	read    func(*visit) (content, error)
}

var fleetKinds = []mirror.Kind{mirror.Sets, mirror.Targets, mirror.Secrets, mirror.Resources}

// routes are all at one depth, so that a relative link keeps the token.
func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	for path, each := range map[string]screen{
		"{$}":     {template: "fleet", section: "Fleet", needs: fleetKinds[:3], mayLack: fleetKinds[3:], read: readFleet},
		"bundle":  {template: "bundle", needs: fleetKinds, read: readBundle},
		"target":  {template: "target", needs: fleetKinds, read: readTarget},
		"history": {template: "history", section: "History", needs: []mirror.Kind{mirror.Sets, mirror.Targets, mirror.Journal}, read: readHistory},
		"diff":    {template: "diff", isStill: true, read: readDiff},
		"action":  {template: "action", isStill: true, read: readAction},
	} {
		mux.HandleFunc("GET /"+path, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Accept") == eventStream && !each.isStill {
				s.stream(w, r, each)
			} else {
				s.open(r.Context(), each, r.URL.Query()).write(w, "layout")
			}
		})
	}
	mux.HandleFunc("GET /objects", func(w http.ResponseWriter, r *http.Request) {
		s.open(r.Context(), screen{template: "objects", read: readObjects}, r.URL.Query()).write(w, "part")
	})
	mux.HandleFunc("POST /action", s.act)
	mux.Handle("GET /static/", http.FileServerFS(files))
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		s.open(r.Context(), screen{read: func(*visit) (content, error) { return nil, missingError("There is no such page.") }}, url.Values{}).write(w, "layout")
	})
	return mux
}
