package plan

import (
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
)

// Backends returns the Services to which an admission webhook or an APIService makes the API server send requests.
func (w *Wanted) Backends() (services []inventory.ID) {
	add := func(reference any) {
		if name := content.String(reference, "name"); name != "" {
			services = append(services, inventory.ID{Kind: serviceKind.Kind, Namespace: content.String(reference, "namespace"), Name: name})
		}
	}
	switch w.GroupKind() {
	case apiServiceKind:
		add(content.Get(w.object.Object, "spec", "service"))
	case mutatingHookKind, validatingHookKind:
		for _, hook := range content.List(w.object.Object, "webhooks") {
			add(content.Get(hook, "clientConfig", "service"))
		}
	}
	return services
}
