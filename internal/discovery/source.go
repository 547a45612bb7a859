// Package discovery keeps a Target for each entry of an inventory of clusters.
//
// Every pass lists the inventory live, so that a failed list changes nothing, and a
// watch only decides when the next pass is due. The package deletes Targets and never a
// workload: a Set that loses a Target through its inventory releases the objects there.
// But an entry's labels can change a Set's values and patches, and that rollout may prune.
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
	// terminating says that its object is being deleted.
	terminating bool
}

// inventory says how the objects of one resource are read as entries.
type inventory struct {
	resource schema.GroupResource
	// selector narrows the TargetDiscovery's own.
	selector string
	// read is pure. It returns false for an object that is no entry for this TargetDiscovery.
	read func(*graftv1alpha1.TargetDiscovery, *unstructured.Unstructured) (entry, bool)
}

var secrets = schema.GroupResource{Resource: "secrets"}

var inventories = map[graftv1alpha1.Inventory]inventory{
	graftv1alpha1.FromClusterAPI:     {resource: schema.GroupResource{Group: "cluster.x-k8s.io", Resource: "clusters"}, read: readCluster},
	graftv1alpha1.FromArgoCD:         {resource: secrets, selector: "argocd.argoproj.io/secret-type=cluster", read: readArgoSecret},
	graftv1alpha1.FromClusterProfile: {resource: schema.GroupResource{Group: profileGroup, Resource: "clusterprofiles"}, read: readProfile},
	graftv1alpha1.FromSecrets:        {resource: secrets, read: readSecret},
	graftv1alpha1.FromTargets:        {resource: graftv1alpha1.GroupVersion.WithResource("targets").GroupResource(), read: readLentTarget},
}

func (i inventory) entryOf(d *graftv1alpha1.TargetDiscovery, object *unstructured.Unstructured) (entry, bool) {
	e, found := i.read(d, object)
	e.terminating = object.GetDeletionTimestamp() != nil
	return e, found
}

// entryNamedAfter returns an entry with the name and the labels of its object.
func entryNamedAfter(object *unstructured.Unstructured, credentials graftv1alpha1.SecretKeyReference) entry {
	return entry{name: object.GetName(), labels: object.GetLabels(), credentials: credentials}
}
