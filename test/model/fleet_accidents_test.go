package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/test/controlplane"
)

// The accidents that strike a whole fleet.
type (
	// loseRoute has a proxy answer 404 for a cluster, until the way is cleared.
	loseRoute struct {
		route      route
		disconnect bool
		// resource, if set, is all that it answers for, and in an API server's own words. Neither a probe
		// nor the text then tells graft that the object may still be there.
		resource string
	}
	// restoreSource loses the source, and creates a dump of it in any order, with owner references to the UIDs that were.
	restoreSource struct {
		order uint64
		// running starts graft before the restore, not after it.
		withStatus, running bool
		// setsLate keeps the Sets back until their children have gone, so that no claim protects the objects.
		setsLate bool
	}
	// restoreBackup loses the source between graft backup and graft restore.
	restoreBackup struct{ running bool }
	// serveAllClasses runs graft with --resource-class=* for a while, in which the ManagedResource gets the class of the other cluster.
	serveAllClasses struct{}
	deleteNamespace struct{}
	// deleteDefinition deletes the nth of graft's CustomResourceDefinitions, counting round.
	deleteDefinition struct{ nth int }
)

func (a loseRoute) do(_ context.Context, f *fleet) error {
	f.routeLost[a.route] = true
	f.controller.arm(fault{kind: lostRoute, route: a.route, disconnect: a.disconnect, resource: a.resource})
	return nil
}

type dumped struct {
	resource schema.GroupVersionResource
	object   *unstructured.Unstructured
}

func (a restoreSource) do(ctx context.Context, f *fleet) error {
	f.controller.halt()
	dump, err := f.loseSource(ctx)
	if err != nil {
		return err
	}
	if a.running {
		if err := f.controller.revive(ctx); err != nil {
			return err
		}
	}
	rand.New(rand.NewPCG(a.order, 0)).Shuffle(len(dump), func(i, j int) { dump[i], dump[j] = dump[j], dump[i] })
	var late []dumped
	for _, d := range dump {
		if a.setsLate && d.resource == sets {
			late = append(late, d)
		} else if err := f.restore(ctx, d, a.withStatus); err != nil {
			return err
		}
	}
	if a.setsLate {
		err = f.awaitNoChildren(ctx)
	}
	for _, d := range late {
		err = errors.Join(err, f.restore(ctx, d, a.withStatus))
	}
	if err != nil {
		return err
	}
	// Kubernetes' garbage collector deletes what has lost its owner. The fleet has not settled until it has.
	return await(ctx, func() error {
		for name, mr := range f.watches[managedResources].present() {
			for _, owner := range mr.GetOwnerReferences() {
				if owner.UID != f.watches[sets].latest(owner.Name).GetUID() && mr.GetDeletionTimestamp() == nil {
					return fmt.Errorf("the garbage collector has not deleted %s", name)
				}
			}
		}
		return nil
	})
}

func (f *fleet) awaitNoChildren(ctx context.Context) error {
	return await(ctx, func() error {
		if err := errors.Join(f.checkDeletes(), f.controller.revive(ctx)); err != nil {
			return final{err}
		}
		live, err := f.watches[managedResources].read(ctx)
		for name, mr := range live {
			if len(mr.GetOwnerReferences()) > 0 {
				return fmt.Errorf("%w: %s outlives its Set", errUnsettled, name)
			}
		}
		return err
	})
}

func (a restoreBackup) do(ctx context.Context, f *fleet) error {
	f.controller.halt()
	backup, err := f.command(ctx, nil, "backup")
	if err == nil {
		_, err = f.loseSource(ctx)
	}
	if err == nil && a.running {
		err = f.controller.revive(ctx)
	}
	if err == nil {
		_, err = f.command(ctx, backup, "restore", "-f", "-")
	}
	return err
}

// command runs the CLI as the source's administrator, and returns its standard output.
func (f *fleet) command(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, f.controller.binary, append(args, "--kubeconfig", f.clusters[toSource].Kubeconfig, "-n", f.namespace)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = controlplane.Environ("/nonexistent"), bytes.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("graft %s: %w: %s", args[0], err, &stderr)
	}
	return output, nil
}

// loseSource empties the namespace behind graft's back, and returns what it held.
func (f *fleet) loseSource(ctx context.Context) (dump []dumped, err error) {
	for _, resource := range []schema.GroupVersionResource{managedResources, secrets, sets, targets} {
		list, err := f.inSource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			dump = append(dump, dumped{resource, &object})
			if len(object.GetFinalizers()) > 0 {
				err = errors.Join(err, f.patchMetadata(ctx, resource, object.GetName(), "finalizers", nil))
			}
		}
		if err := errors.Join(err, f.inSource(resource).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})); err != nil {
			return nil, err
		}
	}
	return dump, nil
}

func (f *fleet) restore(ctx context.Context, d dumped, withStatus bool) error {
	d.object.SetUID("")
	d.object.SetResourceVersion("")
	_, err := f.inSource(d.resource).Create(ctx, d.object, metav1.CreateOptions{})
	if status := d.object.Object["status"]; err == nil && withStatus && status != nil {
		body, _ := (&unstructured.Unstructured{Object: map[string]any{"status": status}}).MarshalJSON() // It came from JSON.
		_, err = f.inSource(d.resource).Patch(ctx, d.object.GetName(), types.MergePatchType, body, metav1.PatchOptions{}, "status")
	}
	// A Set that came first has made its own children, or graft has removed this one already.
	return client.IgnoreNotFound(client.IgnoreAlreadyExists(err))
}

func (serveAllClasses) do(ctx context.Context, f *fleet) error {
	c := f.controller
	c.halt()
	c.extraFlags = []string{"--resource-class=*"}
	defer func() {
		c.halt()
		c.extraFlags = nil
	}()
	b := f.living(plain)
	if b == nil || b.class == prod || !f.targets[prod].exists {
		return giveTime{}.do(ctx, f)
	}
	// Served last under an election, it looks like the work of another graft, which this one must leave alone.
	stored, err := f.clusters[toSource].client.Resource(managedResources).Namespace(f.namespace).Get(ctx, b.name, metav1.GetOptions{})
	if err != nil || stored.GetAnnotations()["meta.graft.dev/lease"] != "" {
		return errors.Join(err, giveTime{}.do(ctx, f))
	}
	isServed := func() error {
		if err := errors.Join(f.checkDeletes(), c.revive(ctx)); err != nil {
			return final{err}
		}
		v := f.watches[managedResources].latest(b.name)
		if textAt(v, "spec", "class") != b.class {
			return errors.New("the test's watch is behind")
		}
		return f.checkResource(b, builtIn, map[string]version{b.name: v})
	}
	if err := await(ctx, isServed); err != nil {
		return err
	}
	// Under *, the class means nothing, so this edit orders nothing. It is the flag's return that moves the bundle.
	b.class, f.classesUsed[prod] = prod, true
	clear(b.held)
	return errors.Join(f.submitSpec(ctx, b), await(ctx, isServed))
}

func (deleteNamespace) do(ctx context.Context, f *fleet) error {
	for _, b := range f.bundles {
		b.deleted = true
	}
	for _, t := range f.targets {
		t.exists = false
	}
	f.ended = true
	f.changed()
	return f.clusters[toSource].client.Resource(namespaces).Delete(ctx, f.namespace, metav1.DeleteOptions{})
}

// do changes no intent: all is still wanted. The children have to go, and to leave their objects unstamped.
func (a deleteDefinition) do(ctx context.Context, f *fleet) error {
	resource := []schema.GroupVersionResource{managedResources, sets, targets}[a.nth%3]
	f.ended = true
	if err := f.clusters[toSource].client.Resource(definitions).Delete(ctx, resource.GroupResource().String(), metav1.DeleteOptions{}); err != nil {
		return err
	}
	return await(ctx, func() error {
		if err := errors.Join(f.checkDeletes(), f.controller.revive(ctx)); err != nil {
			return final{err}
		}
		live, err := f.watches[managedResources].read(ctx)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if _, plainIsLeft := live["plain"]; len(live) > 1 || len(live) == 1 && (!plainIsLeft || resource == managedResources) {
			return fmt.Errorf("%w: %v are left", errUnsettled, slices.Collect(maps.Keys(live)))
		}
		objects, err := f.readTargets(ctx)
		if err != nil {
			return err
		}
		return asFinal(errors.Join(f.checkIntact(objects), f.checkTracked(live, objects)))
	})
}
