package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

var errUnexplained = errors.New("graft deleted an object that the journal does not name")

// checkJournal looks for a deleted object in the entries of its ManagedResource's namespace, then in
// those of graft's own. The log is enough only if a fault has refused an entry.
func (c *controller) checkJournal(ctx context.Context, source *cluster, entries []unstructured.Unstructured, name string, uid types.UID) error {
	explains := func(entry unstructured.Unstructured) bool {
		return slices.ContainsFunc(itemsAt(entry.Object, "spec", "objects"), func(object map[string]any) bool {
			return object["uid"] == string(uid) && (object["action"] == "Delete" || object["action"] == "Recreate") && object["cause"] != ""
		})
	}
	if slices.ContainsFunc(entries, explains) {
		c.count("deletes in the journal")
		return nil
	}
	own, err := source.client.Resource(journalEntries).Namespace(ownNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	c.mu.Lock()
	refused := c.journalRefused
	c.mu.Unlock()
	if slices.ContainsFunc(own.Items, explains) || refused && strings.Contains(c.logs(), string(uid)) {
		c.count("deletes recorded elsewhere")
		return nil
	}
	return fmt.Errorf("%w: %s, with the UID %s", errUnexplained, name, uid)
}
