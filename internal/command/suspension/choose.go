package suspension

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

// choice is one ManagedResource that the arguments pick, and its objects that they pick.
type choice struct {
	mr      *resourcesv1alpha1.ManagedResource
	objects []suspend.Object
}

// choose refuses arguments that pick nothing: whoever goes on to edit would have the edit undone.
func (c *command) choose(ctx context.Context, args []string) (chosen []choice, _ error) {
	resources, err := c.named(ctx, args)
	if err == nil && c.target != "" {
		resources, err = c.onTarget(ctx, resources)
	}
	if err != nil {
		return nil, err
	} else if len(resources) == 0 {
		return nil, fmt.Errorf("no ManagedResource is concerned; %s shows what there is", c.Hint(strings.Join(append([]string{"status"}, args...), " ")))
	}
	for _, mr := range resources {
		chosen = append(chosen, choice{mr: mr})
	}
	for _, argument := range c.objects {
		if err := c.pickObject(argument, chosen); err != nil {
			return nil, err
		}
	}
	for i := range chosen {
		if len(c.objects) == 0 {
			chosen[i].objects = []suspend.Object{{}}
		}
	}
	return slices.DeleteFunc(chosen, func(one choice) bool { return len(one.objects) == 0 }), nil
}

func (c *command) named(ctx context.Context, args []string) ([]*resourcesv1alpha1.ManagedResource, error) {
	switch {
	case c.all == (len(args) == 1):
		return nil, errors.New("pass either a NAME or --all")
	case c.allNamespaces && !c.all:
		return nil, errors.New("-A goes with --all; for a NAME, pass -n")
	case c.allNamespaces:
		return c.ListResources(ctx)
	case c.all:
		return c.ListResources(ctx, client.InNamespace(c.Namespace))
	}
	found, err := c.Find(ctx, args[0])
	if err != nil || found.MR != nil {
		return []*resourcesv1alpha1.ManagedResource{found.MR}, err
	}
	children, err := c.ChildrenOf(ctx, found.Set)
	return slices.SortedFunc(maps.Values(children), func(a, b *resourcesv1alpha1.ManagedResource) int { return cmp.Compare(a.Name, b.Name) }), err
}

// onTarget includes one that is on its way to that cluster, or from it.
func (c *command) onTarget(ctx context.Context, resources []*resourcesv1alpha1.ManagedResource) ([]*resourcesv1alpha1.ManagedResource, error) {
	namespace := c.Namespace
	if c.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	targets, err := c.ListTargets(ctx, namespace)
	if err != nil {
		return nil, err
	}
	t, err := view.FindTarget(targets, c.target)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(resources, func(mr *resourcesv1alpha1.ManagedResource) bool {
		return mr.Namespace != t.Namespace || mr.Class() != t.Class() && view.InventoryClass(mr) != t.Class()
	}), nil
}

// pickObject looks --object up in the inventories and the suspensions, so that a misspelt one is an error.
func (c *command) pickObject(argument string, chosen []choice) error {
	parts := strings.Split(argument, "/")
	if len(parts) < 2 || len(parts) > 3 || slices.Contains(parts, "") {
		return fmt.Errorf("--object: %q is not KIND/NAME or KIND/NAMESPACE/NAME, such as deploy/web", argument)
	}
	isKind, found := c.KindMatcher(parts[0]), false
	for i, one := range chosen {
		ids := slices.SortedFunc(maps.Keys(inventory.Read(one.mr.Status.Resources)), inventory.ID.Compare)
		suspensions, _ := suspend.Active(one.mr, time.Now()) // One that cannot be read names no object.
		for _, s := range suspensions {
			ids = append(ids, inventory.ID{Kind: s.Object.Kind, Namespace: s.Object.Namespace, Name: s.Object.Name})
		}
		for _, id := range ids {
			if id.Name == parts[len(parts)-1] && (len(parts) == 2 || id.Namespace == parts[1]) && isKind(id.GroupKind()) {
				chosen[i].objects, found = append(chosen[i].objects, suspend.Object{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}), true
			}
		}
	}
	if !found {
		return fmt.Errorf("--object: no inventory that is concerned has %s; 'graft status NAME' lists the objects", argument)
	}
	return nil
}
