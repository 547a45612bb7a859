// Package discovery keeps a Target for each entry of an inventory of clusters.
//
// Every pass lists the inventory live, so that a failed list changes nothing, and a
// watch only decides when the next pass is due. The package deletes Targets and never a
// workload: internal/fleet releases whatever leaves a discovered Target.
package discovery

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// entry is one cluster of an inventory.
type entry struct {
	// name is that of its Target.
	name        string
	labels      map[string]string
	credentials graftv1alpha1.SecretKeyReference
	// values lie below those of the template.
	values map[string]string
	// access is a digest of credentials that are in no Secret. A change has the Target read them again.
	access string
	paused bool
	// waiting says why it gets no Target yet. One that it has already stays.
	waiting string
}

// inventory says how the objects of one resource are read as entries.
type inventory struct {
	resource schema.GroupResource
	// selector narrows the TargetDiscovery's own.
	selector string
	// read is pure. It returns false for an object that is no entry for this TargetDiscovery.
	read func(*graftv1alpha1.TargetDiscovery, *unstructured.Unstructured) (entry, bool)
}

var inventories = map[graftv1alpha1.Inventory]inventory{
	graftv1alpha1.FromSecrets: {resource: schema.GroupResource{Resource: "secrets"}, read: readSecret},
}

func readSecret(d *graftv1alpha1.TargetDiscovery, secret *unstructured.Unstructured) (entry, bool) {
	credentials := graftv1alpha1.SecretKeyReference{Name: secret.GetName(), Key: d.Spec.Key}
	return entry{name: secret.GetName(), labels: secret.GetLabels(), credentials: credentials}, true
}
