package apiserver

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

type answer struct {
	code    int
	auditID string
	body    string
}

func (a *answer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: a.code, Header: http.Header{auditHeader: {a.auditID}}, Body: io.NopCloser(strings.NewReader(a.body))}, nil
}

func TestRefuseForeign404(t *testing.T) {
	const (
		server = "https://127.0.0.1/clusters/eu/proxy"
		text   = "404 page not found\n"
	)
	missing := func(kind, name string) string {
		return `{"kind":"Status","reason":"NotFound","details":{"kind":"` + kind + `","name":"` + name + `"}}`
	}
	signed, stripped := []answer{{200, "1", ""}}, []answer{{200, "", ""}}
	for name, c := range map[string]struct {
		earlier               []answer
		method, auditID, body string
		own                   bool
	}{
		"a missing object":                      {signed, "GET", "1", missing("configmaps", "eu"), true},
		"a missing object, as the first answer": {nil, "GET", "1", missing("configmaps", "eu"), true},
		"a path that is not served":             {signed, "GET", "1", text, true},
		"a write's missing namespace":           {signed, "PATCH", "1", missing("namespaces", "shop"), true},
		"a missing object, header stripped":     {stripped, "GET", "", missing("configmaps", "eu"), true},
		"a path not served, header stripped":    {stripped, "GET", "", text, true},
		"a proxy's text":                        {signed, "GET", "", text, false},
		"a proxy's text, as the first answer":   {nil, "GET", "", text, false},
		"a proxy's copy of a Status":            {signed, "GET", "", missing("configmaps", "eu"), false},
		"a proxy's text after its own success":  {append(signed, stripped...), "GET", "", text, false},
		"a proxy's page, header stripped":       {stripped, "GET", "", "<html>", false},
		"a proxy's JSON, header stripped":       {stripped, "GET", "", `{"message":"no route"}`, false},
		"a hub that misses the cluster":         {signed, "GET", "1", missing("clusters", "eu"), false},
		"a hub that misses it during a write":   {signed, "PATCH", "1", missing("clusters", "eu"), false},
		"a hub that misses what leads to it":    {signed, "DELETE", "1", missing("secrets", "token"), false},
	} {
		t.Run(name, func(t *testing.T) {
			config, next := &rest.Config{Host: server}, &answer{}
			RefuseForeign404(config)
			var err error
			for _, *next = range append(c.earlier, answer{404, c.auditID, c.body}) {
				var response *http.Response
				request := httptest.NewRequestWithContext(t.Context(), c.method, server+"/api/v1/namespaces/shop/configmaps/eu", nil)
				if response, err = config.WrapTransport(next).RoundTrip(request); err == nil {
					if body, _ := io.ReadAll(response.Body); string(body) != next.body || response.Body.Close() != nil {
						t.Errorf("the body became %q", body)
					}
				}
			}
			if errors.Is(err, ErrNoRoute) == c.own {
				t.Errorf("the error is %v", err)
			}
		})
	}
}
