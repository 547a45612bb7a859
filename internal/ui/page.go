package ui

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/graft/graft/internal/ui/mirror"
	"github.com/graft/graft/internal/view"
)

// readTimeout bounds a reading that has to ask a cluster.
const readTimeout = 30 * time.Second

// content is what a screen's template shows.
type content interface{ Title() string }

// page is a screen with all that surrounds it.
type page struct {
	Content content
	Section string
	Source  string
	IsLive  bool
	// Outcome is that of the action which led here.
	Outcome string
	// Stale is set while the watches are cut off.
	Stale   *outage
	Notices []notice

	template string
	code     int
}

type outage struct {
	Since time.Time
	Cause string
}

// explanation stands in for a screen that cannot be shown.
type explanation struct {
	Heading, Text, Detail string
	Link                  link
}

func (e explanation) Title() string { return e.Heading }

// missingError is an address that leads nowhere.
type missingError string

func (e missingError) Error() string { return string(e) }

// goneError is something that may have been there, with the URL of its history.
type goneError struct{ what, history string }

func (e goneError) Error() string { return "There is no " + e.what + "." }

// refusedError is an action that was not taken, with the way on.
type refusedError struct {
	why  string
	next link
}

func (e refusedError) Error() string { return e.why }

// open reads a screen, or says why it cannot.
func (s *Server) open(ctx context.Context, of screen, query url.Values) page {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	v := &visit{Server: s, ctx: ctx, query: query}
	p := page{Section: of.section, Source: s.Reader.Config.Host, IsLive: len(of.needs) > 0, template: of.template, code: http.StatusOK}
	p.Outcome = outcomes[verb(query.Get("done"))]
	if loading := s.sourceState(of.needs).loading; len(loading) > 0 {
		p.template, p.Content = "explanation", explanation{Heading: "Loading", Text: "Reading " + strings.Join(loading, ", ") + " from " + p.Source + "."}
		return p
	}
	var err error
	p.Content, err = of.read(v)
	state := s.sourceState(slices.Concat(of.needs, of.mayLack))
	if p.Stale = state.stale; err != nil {
		p.template = "explanation"
		p.Content, p.code = explain(err)
		return p
	}
	if len(state.narrowed) > 0 {
		v.fromMirror().Warn("only the namespace %s is shown, as you may not list %s in the others", s.Reader.Namespace, strings.Join(state.narrowed, ", "))
	}
	p.Notices = v.said
	return p
}

type sourceState struct {
	loading, narrowed []string
	stale             *outage
}

func (s *Server) sourceState(kinds []mirror.Kind) (state sourceState) {
	for _, kind := range kinds {
		health := s.mirror.Health(kind)
		if health.IsLoading() {
			state.loading = append(state.loading, string(kind))
		}
		if health.Namespace != "" && !s.OnlyNamespace && kind != mirror.Secrets {
			state.narrowed = append(state.narrowed, string(kind))
		}
		if health.Loaded && health.Err != nil && (state.stale == nil || health.Since.Before(state.stale.Since)) {
			state.stale = &outage{health.Since, health.Err.Error()}
		}
	}
	return state
}

func explain(err error) (_ explanation, code int) {
	if gone, isGone := errors.AsType[goneError](err); isGone {
		return explanation{Heading: "Not found", Text: gone.Error(), Link: link{"See what its history says", gone.history}}, http.StatusNotFound
	}
	if missing, isMissing := errors.AsType[missingError](err); isMissing {
		return explanation{Heading: "Not found", Text: missing.Error(), Link: link{"Go to the fleet", "./"}}, http.StatusNotFound
	}
	if refused, isRefused := errors.AsType[refusedError](err); isRefused {
		return explanation{Heading: "Nothing was changed", Text: refused.why, Link: refused.next}, http.StatusConflict
	}
	switch detail := view.ExplainMissingKind(err).Error(); {
	case apierrors.IsForbidden(err):
		return explanation{Heading: "You lack the right to this", Detail: detail,
			Text: "This page has the rights of your kubeconfig. Ask for the right below, or start 'graft ui' with another --context or --namespace."}, http.StatusForbidden
	case apierrors.IsUnauthorized(err):
		return explanation{Heading: "The source does not take your credentials", Detail: detail, Text: "Log in again, and start 'graft ui' anew."}, http.StatusForbidden
	default:
		return explanation{Heading: "The source cannot answer this", Detail: detail}, http.StatusBadGateway
	}
}
