package view

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// ResolveKind asks a cluster for a kind in any of kubectl's spellings: deploy, Deployment, deployments.v1.apps.
func (r *Reader) ResolveKind(config *rest.Config, spelling string) (schema.GroupVersionKind, error) {
	direct, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	cached := memory.NewMemCacheClient(direct)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, func(warning string) { r.Warn("%s", warning) })
	withVersion, withoutVersion := schema.ParseResourceArg(strings.ToLower(spelling))
	kind, err := mapper.KindFor(withoutVersion.WithVersion(""))
	if err != nil && withVersion != nil {
		return mapper.KindFor(*withVersion)
	}
	return kind, err
}

// KindMatcher is for kinds that only a target serves, or none any more. It takes the kind or
// its plural, with or without a group, and whatever else the source cluster knows it as.
func (r *Reader) KindMatcher(spelling string) func(schema.GroupKind) bool {
	known, _ := r.ResolveKind(r.Config, spelling) // What it does not know is matched by name.
	name, group, _ := strings.Cut(strings.ToLower(spelling), ".")
	return func(kind schema.GroupKind) bool {
		plural, singular := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
		return kind == known.GroupKind() || (name == singular.Resource || name == plural.Resource) && cmp.Or(group, kind.Group) == kind.Group
	}
}
