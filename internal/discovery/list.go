package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/source"
)

const (
	listTimeout = 30 * time.Second
	// resyncPeriod ends a watch, which may have gone blind without a word.
	resyncPeriod = 10 * time.Minute
)

var errNotServed = errors.New("the source cluster does not serve them")

// lister reads inventories. It remembers no version, so a CRD may come, go and change at any time.
type lister struct {
	objects dynamic.Interface
	server  rest.Interface
}

// listing is an inventory at one moment.
type listing struct {
	// entries are by the name of their object.
	entries  map[string]entry
	read     func(*unstructured.Unstructured) (entry, bool)
	resource dynamic.ResourceInterface
	// since selects the changes that came after it.
	since metav1.ListOptions
}

func (l *lister) list(ctx context.Context, d *graftv1alpha1.TargetDiscovery) (*listing, *source.Problem) {
	selector, err := selectorOf(d)
	if err != nil {
		return nil, &source.Problem{Reason: graftv1alpha1.ReasonInvalidSpec, Err: err}
	}
	found, err := l.listServed(ctx, d, selector)
	if err == nil {
		return found, nil
	}
	reason, remedy := graftv1alpha1.ReasonCannotList, ""
	if errors.Is(err, errNotServed) {
		reason, remedy = graftv1alpha1.ReasonNotServed, "; discovery starts once their CRD is installed"
	} else if apierrors.IsForbidden(err) {
		remedy = fmt.Sprintf("; grant the right, as the chart does for rbac.discovery={%s}", d.Spec.From)
	}
	return nil, &source.Problem{Reason: reason, Err: fmt.Errorf("cannot list %s, so the Targets stay as they are: %w%s", inventories[d.Spec.From].resource, err, remedy)}
}

// selectorOf also checks what of the spec the API server does not.
func selectorOf(d *graftv1alpha1.TargetDiscovery) (string, error) {
	from, known := inventories[d.Spec.From]
	if !known {
		return "", fmt.Errorf("spec.from: this graft cannot read %s; use a later one", d.Spec.From)
	}
	// One error at a time, and always the same: they come in the order of a map.
	var first string
	for _, err := range metav1validation.ValidateLabels(d.Spec.Template.Labels, field.NewPath("spec", "template", "labels")) {
		first = max(first, err.Error())
	}
	if first != "" {
		return "", errors.New(first)
	}
	selector, err := metav1.LabelSelectorAsSelector(&d.Spec.Selector)
	if err != nil {
		return "", fmt.Errorf("spec.selector: %w", err)
	}
	return strings.Trim(selector.String()+","+from.selector, ","), nil
}

// listServed tries each version of the group, since other kinds may share that and have versions of their own.
func (l *lister) listServed(ctx context.Context, d *graftv1alpha1.TargetDiscovery, selector string) (*listing, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	from := inventories[d.Spec.From]
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if from.resource.Group != "" {
		if err := l.server.Get().AbsPath("apis", from.resource.Group).Do(ctx).Into(&group); apierrors.IsNotFound(err) {
			return nil, errNotServed
		} else if err != nil {
			return nil, err
		}
	}
	for _, version := range group.Versions { // The latest comes first.
		resource := l.objects.Resource(from.resource.WithVersion(version.Version)).Namespace(cmp.Or(d.Spec.Namespace, d.Namespace))
		objects, err := resource.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		found := &listing{
			entries: map[string]entry{}, read: func(object *unstructured.Unstructured) (entry, bool) { return from.entryOf(d, object) },
			resource: resource, since: metav1.ListOptions{LabelSelector: selector, ResourceVersion: objects.GetResourceVersion()},
		}
		for i := range objects.Items {
			if e, isEntry := found.read(&objects.Items[i]); isEntry {
				found.entries[objects.Items[i].GetName()] = e
			}
		}
		return found, nil
	}
	return nil, errNotServed
}

// awaitChange returns true once an entry has changed, and false if it can no longer tell.
func (l *listing) awaitChange(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, resyncPeriod)
	defer cancel()
	events, err := l.resource.Watch(ctx, l.since)
	if err != nil {
		return false
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject || event.Type == watch.Error {
			return false
		}
		before, was := l.entries[object.GetName()]
		after, is := l.read(object)
		if is = is && event.Type != watch.Deleted; is != was || is && !reflect.DeepEqual(before, after) {
			return true
		}
	}
	return false
}
