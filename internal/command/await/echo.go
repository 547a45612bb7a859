package await

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
)

var errNoEcho = errors.New("nothing that it echoes can be changed")

// askForEcho changes an input that means nothing, so that the status is out of date until a controller has run.
// For a Set that is the version of a Secret, which starts no rollout and disturbs no child.
func (w *waiter) askForEcho(ctx context.Context) error {
	var asked client.Object
	switch names := view.SecretNames(w.latest); {
	case w.latest.MR != nil && status.Echoes(w.latest.MR):
		asked = w.latest.MR.DeepCopy()
	case w.latest.Set != nil && len(names) > 0:
		secret := source.SecretMetadata()
		if err := source.GetMetadata(ctx, w.Source, w.Key(names[0]), secret); err != nil {
			return err
		}
		asked = secret
	default:
		return errNoEcho
	}
	previous, _ := strconv.ParseInt(asked.GetAnnotations()[graftv1alpha1.CheckRequested], 10, 64) // Without one, it is 0.
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, graftv1alpha1.CheckRequested, max(time.Now().Unix(), previous+1))
	return w.Source.Patch(ctx, asked, client.RawPatch(types.MergePatchType, patch))
}
