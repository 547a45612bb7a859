package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/plan"
)

const (
	// establishTimeout is well past the 5 s that a cluster with several API servers waits.
	establishTimeout = 30 * time.Second
	// definitionLag is how long discovery and validation may trail a definition.
	definitionLag = 5 * time.Second
	pollInterval  = 100 * time.Millisecond
)

// awaitEstablished returns a CustomResourceDefinition once its kind is served.
func (p *pass) awaitEstablished(ctx context.Context, wanted *plan.Wanted, definition *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// Only the status is taken from later reads: an edit in between must still show as drift.
	for deadline := time.Now().Add(establishTimeout); ; {
		for _, condition := range content.List(definition.Object, "status", "conditions") {
			switch content.String(condition, "type") + "=" + content.String(condition, "status") {
			case "Established=True":
				return definition, nil
			case "NamesAccepted=False":
				return nil, because(status.Refused, fmt.Errorf("its names were not accepted: %s", content.String(condition, "message")))
			}
		}
		if time.Now().After(deadline) || !pause(ctx) {
			return nil, errors.New("it did not become Established in time")
		}
		live, err := p.Cluster.Get(ctx, wanted.Ref)
		if err != nil {
			return nil, err
		}
		if live != nil {
			definition.Object["status"] = live.Object["status"]
		}
	}
}

// pause reports false if the context ends first.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pollInterval):
		return true
	}
}
