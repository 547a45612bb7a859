// Package steer has the rules by which a person changes a Set: approve, pause, resume, undo and retry.
//
// Commands and the web page both go through it, so they refuse the same and write the same.
// It neither prints nor waits: each caller reads the Set, and decides what follows a conflict.
package steer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
)

// RaceBackoff is patient: the controller writes status all the time, so a conflict says little.
var RaceBackoff = wait.Backoff{Steps: 10, Duration: 20 * time.Millisecond, Factor: 1.5, Jitter: 1}

// Write sends a merge patch, or with nil creates the object. It sees to it that a Set's patches and gates arrive whole.
func Write(ctx context.Context, to client.Writer, object client.Object, patch client.Patch) (err error) {
	set, isSet := object.(*graftv1alpha1.ManagedResourceSet)
	hasPatches := isSet && len(set.Spec.Patches) > 0
	var sent graftv1alpha1.Rollout
	if isSet {
		sent = fleet.RolloutOf(set.DeepCopy())
	}
	switch {
	case patch == nil:
		err = to.Create(ctx, object)
	case hasPatches && sendsNull(object, patch):
		err = to.Update(ctx, object)
	default:
		err = to.Patch(ctx, object, patch)
	}
	if err == nil && hasPatches && len(set.Spec.Patches) == 0 {
		return errors.New("the source cluster does not know spec.patches; upgrade graft and its CRDs there")
	}
	if err == nil && isSet {
		return view.CheckGatesKept(sent, set)
	}
	return err
}

// sendsNull reports whether a merge patch has a null within spec.patches. There it
// removes a field from a manifest, but the server would drop it.
func sendsNull(object client.Object, patch client.Patch) bool {
	var change struct {
		Spec struct{ Patches json.RawMessage }
	}
	data, err := patch.Data(object)
	return err == nil && json.Unmarshal(data, &change) == nil && bytes.Contains(change.Spec.Patches, []byte(":null"))
}
