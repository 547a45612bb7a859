package controlplane

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"
)

// auditPolicy logs each request once: a watch when it opens, the rest when they end.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: ["system:apiserver"]}
- {level: None, users: [` + ControllerManagerUser + `], verbs: [get, list, watch]}
- {level: Metadata, verbs: [watch], omitStages: [ResponseComplete]}
- {level: Metadata}
`

// auditReader remembers what it has parsed, so that polling the log stays cheap.
type auditReader struct {
	mu       sync.Mutex
	offset   int64
	requests []Request
}

// Requests returns the audit log in the order of the answers. It needs Options.Audit.
// The API server's own requests and the controller manager's reads are left out.
func (c *ControlPlane) Requests() ([]Request, error) {
	file, err := os.Open(c.path(auditLogFile))
	if err != nil {
		return nil, fmt.Errorf("reading the audit log, which needs Options.Audit: %w", err)
	}
	defer file.Close()
	return c.audit.catchUp(file)
}

func (a *auditReader) catchUp(file io.ReadSeeker) ([]Request, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, err := file.Seek(a.offset, io.SeekStart); err != nil {
		return nil, err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // Half a line is read again next time.
			return slices.Clip(a.requests), nil
		} else if err != nil {
			return nil, err
		}
		request, err := parseAuditEvent(line)
		if err != nil {
			return nil, fmt.Errorf("audit log at byte %d: %w", a.offset, err)
		}
		a.requests = append(a.requests, request)
		a.offset += int64(len(line))
	}
}

func parseAuditEvent(line []byte) (Request, error) {
	var event struct {
		RequestURI, Verb, UserAgent string
		RequestReceivedTimestamp    time.Time
		User, ImpersonatedUser      struct{ Username string }
		ObjectRef                   struct{ Name string }
		ResponseStatus              struct{ Code int }
	}
	if err := json.Unmarshal(line, &event); err != nil {
		return Request{}, err
	}
	uri, err := url.ParseRequestURI(event.RequestURI)
	if err != nil {
		return Request{}, err
	}
	r := parseURI(uri)
	r.Received, r.User, r.UserAgent = event.RequestReceivedTimestamp, event.User.Username, event.UserAgent
	r.As = event.ImpersonatedUser.Username
	r.Verb, r.Name, r.Code = event.Verb, event.ObjectRef.Name, event.ResponseStatus.Code
	return r, nil
}
