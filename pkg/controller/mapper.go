package controller

import (
	"net/http"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// rememberingMapper keeps each mapping that it has found. The usual one searches all groups
// anew for every read of the cache, which would be a quarter of all that a rollout allocates.
type rememberingMapper struct {
	meta.RESTMapper
	found sync.Map // schema.GroupVersionKind to *meta.RESTMapping
}

func newMapper(config *rest.Config, httpClient *http.Client) (meta.RESTMapper, error) {
	usual, err := apiutil.NewDynamicRESTMapper(config, httpClient)
	return &rememberingMapper{RESTMapper: usual}, err
}

func (m *rememberingMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	key := kind.WithVersion(strings.Join(versions, ","))
	if mapping, found := m.found.Load(key); found {
		return mapping.(*meta.RESTMapping), nil
	}
	mapping, err := m.RESTMapper.RESTMapping(kind, versions...)
	if err == nil {
		m.found.Store(key, mapping)
	}
	return mapping, err
}
