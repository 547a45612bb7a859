package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	eventStream = "text/event-stream"
	// gatherTime lets the changes of a busy rollout share a rendering.
	gatherTime = 250 * time.Millisecond
	// recheckTime is for what changes with no event, as when a Lease expires.
	recheckTime = 5 * time.Second
)

// stream sends a screen at once, and again whenever it looks different. In between it sends empty ones, as a sign of life.
func (s *Server) stream(w http.ResponseWriter, r *http.Request, of screen) {
	w.Header().Set("Content-Type", eventStream)
	for sent := []byte(nil); ; {
		changed := s.mirror.Changed() // Before the reading, so that none is missed.
		html, err := s.open(r.Context(), of, r.URL.Query()).render("screen")
		if err == nil && !bytes.Equal(html, sent) {
			sent, err = html, send(w, html)
		} else if err == nil {
			err = send(w, nil)
		}
		if err != nil {
			return // The script says that it is cut off, and connects again.
		}
		gathered := time.After(gatherTime)
		select {
		case <-changed:
			<-gathered
		case <-time.After(recheckTime):
		case <-r.Context().Done():
			return
		}
	}
}

// send uses JSON, in which no line break of a message can end the event.
func send(w http.ResponseWriter, html []byte) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(string(html)); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "retry: 1000\ndata: %s\n", &data); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
