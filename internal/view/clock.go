package view

import (
	"net/http"
	"sync/atomic"
	"time"
)

// ServerClock tells an API server's time, by the Date of its last response. Before the first, it tells this machine's.
type ServerClock struct{ ahead atomic.Int64 }

// Now is up to a second behind, as a Date has no fractions.
func (c *ServerClock) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

// Wrap is for rest.Config.Wrap.
func (c *ServerClock) Wrap(next http.RoundTripper) http.RoundTripper { return dateReader{next, c} }

type dateReader struct {
	next  http.RoundTripper
	clock *ServerClock
}

func (d dateReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		d.clock.ahead.Store(int64(time.Until(date)))
	}
	return response, nil
}
