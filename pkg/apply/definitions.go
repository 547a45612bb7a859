package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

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
	isEstablished := func(context.Context) (bool, error) {
		for _, condition := range content.List(definition.Object, "status", "conditions") {
			switch content.String(condition, "type") + "=" + content.String(condition, "status") {
			case "Established=True":
				return true, nil
			case "NamesAccepted=False":
				return false, because(status.Refused, fmt.Errorf("its names were not accepted: %s", content.String(condition, "message")))
			}
		}
		return false, nil
	}
	done, err := isEstablished(ctx)
	if !done && err == nil {
		err = wait.PollUntilContextTimeout(ctx, pollInterval, establishTimeout, false, func(context.Context) (bool, error) {
			live, err := p.Cluster.Get(ctx, wanted.Ref)
			if live == nil {
				return false, err
			}
			definition.Object["status"] = live.Object["status"] // Only that: an edit in between must still show as drift.
			return isEstablished(ctx)
		})
	}
	if wait.Interrupted(err) {
		err = errors.New("it did not become Established in time")
	}
	return definition, err
}
