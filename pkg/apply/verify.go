package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// isAsWanted reports whether an object of ours needs no write. Only the server knows
// how it normalises and defaults a manifest, so a doubt about that costs a dry run.
func (p *pass) isAsWanted(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, live *unstructured.Unstructured) bool {
	if p.Owner.Current(wanted, entry, plan.FootprintOf(live)) || p.Owner.Intact(wanted, entry, live) {
		return true
	}
	if !p.Owner.Unverified(wanted, entry, live) {
		return false
	}
	around, err := p.readUpdateContext(ctx, wanted, live)
	if err != nil {
		return false // The write will report it.
	}
	applied, err := p.Cluster.Writer(true).Apply(ctx, p.Owner.Render(wanted, around), live)
	return err == nil && !plan.Differs(live, applied)
}
