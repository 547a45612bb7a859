package managedresource

import (
	"context"
	"errors"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/scheduler"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// maxRemembered is how many bytes of its Secrets a ManagedResource keeps in memory for one content.
const maxRemembered = 1 << 20

// served is a content that objects have been applied from. It repairs them while a later change waits.
type served struct {
	hooks.Source
	// versions is a digest of the Secrets' resourceVersions.
	versions string
	// secrets outlast an edit in place. ManagedResources with the same content share them.
	secrets map[string]map[string]unique.Handle[string]
}

func (s served) equal(other served) bool {
	return s.versions == other.versions && s.Equal(other.Source)
}

func remember(secrets map[string]map[string][]byte) map[string]map[string]unique.Handle[string] {
	if secrets == nil {
		return nil
	}
	kept := map[string]map[string]unique.Handle[string]{}
	for name, data := range secrets {
		kept[name] = map[string]unique.Handle[string]{}
		for key, value := range data {
			kept[name][key] = unique.Make(string(value))
		}
	}
	return kept
}

// noteServing keeps the present content at hand before objects are applied from it. It costs a request only for a bundle with hooks or waves.
func (p *pass) noteServing(ctx context.Context, c *change, secrets map[string]map[string][]byte) error {
	current, sources := served{Source: hooks.SourceOf(p.mr), versions: p.inputs.Secrets}, hooks.Serving(p.mr)
	if len(sources) == 0 {
		for _, earlier := range p.memory.served {
			sources = append(sources, earlier.Source)
		}
	}
	if i := slices.IndexFunc(p.memory.served, current.equal); i >= 0 && p.memory.served[i].secrets != nil {
		current = p.memory.served[i]
	} else {
		current.secrets = remember(secrets)
	}
	p.memory.served = hooks.NextServing(c.run, p.memory.served, current, served.equal)
	if sources = hooks.NextServing(c.run, sources, current.Source, hooks.Source.Equal); !c.run.Active() {
		sources = nil
	}
	return p.patchMetadata(ctx, p.mr.Finalizers, map[string]string{graftv1alpha1.Serving: hooks.EncodeServing(sources)})
}

// readEarlier returns those of the earlier contents that can still be read.
func (r *reconciler) readEarlier(ctx context.Context, p *pass, owner *plan.Owner, stored inventory.Inventory) (earlier []*plan.Desired, _ error) {
	candidates := slices.Clone(p.memory.served)
	for _, source := range hooks.Serving(p.mr) {
		if !slices.ContainsFunc(candidates, func(s served) bool { return s.Equal(source) }) {
			candidates = append(candidates, served{Source: source})
		}
	}
	current := served{Source: hooks.SourceOf(p.mr), versions: p.inputs.Secrets}
	for _, candidate := range candidates {
		if candidate.equal(current) || candidate.secrets == nil && candidate.Equal(current.Source) {
			continue
		}
		decoded, _, err := readBundle(ctx, replay{r.live, candidate}, candidate.In(p.mr))
		if errors.Is(err, budget.ErrNoRoom) {
			return nil, err
		} else if err != nil {
			continue
		}
		done := scheduler.AtCluster(ctx)
		if desired, err := r.newApplier(p, owner).Desire(ctx, decoded.Manifests, stored); err == nil {
			earlier = append(earlier, desired)
		}
		done()
	}
	return earlier, nil
}

// capture notes the data of the Secrets that are read through it, as long as there is little enough to remember.
type capture struct {
	client.Reader
	secrets map[string]map[string][]byte
	size    int
}

func (c *capture) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	err := c.Reader.Get(ctx, key, object, options...)
	if secret, isSecret := object.(*corev1.Secret); isSecret && c.secrets != nil {
		c.secrets[key.Name] = secret.Data
		if c.size += secret.Size(); c.size > maxRemembered {
			c.secrets = nil
		}
	}
	return err
}

// replay answers with the Secrets that are remembered, and reads the others.
type replay struct {
	client.Reader
	served served
}

func (r replay) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	secret, isSecret := object.(*corev1.Secret)
	data, isRemembered := r.served.secrets[key.Name]
	if !isSecret || !isRemembered {
		return r.Reader.Get(ctx, key, object, options...)
	}
	secret.Data = make(map[string][]byte, len(data))
	for name, value := range data {
		secret.Data[name] = []byte(value.Value())
	}
	return nil
}
