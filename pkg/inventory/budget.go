package inventory

import (
	"encoding/json"
	"errors"
	"fmt"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

const (
	// etcdLimit is the largest request that etcd takes by default.
	etcdLimit = 1536 << 10
	// reserve is kept free for conditions, managedFields and etcd's envelope.
	reserve = 48 << 10
	// markSize is what it adds to a bare entry to mark it as leaving.
	markSize = len(`,"annotations":{"` + graftv1alpha1.State + `":"` + Leaving + `"}`)
)

// detail is how much of each entry is stored.
type detail int

const (
	bare detail = iota
	withShortHashes
	withHashes
	withCopies
)

// shortLiveHash is the length of a live hash without the part that covers values.
const shortLiveHash = 11

// ErrTooLarge is what every error of Fits matches.
var ErrTooLarge = errors.New("the inventory is too large")

// tooLargeError reports an inventory that etcd could not store.
type tooLargeError struct {
	entries, bytes, budget int
}

func (e *tooLargeError) Error() string {
	return fmt.Sprintf("the inventory of %d objects, old and new together, needs %d bytes, and %d fit in a ManagedResource; "+
		"split the bundle, or make the change in smaller steps", e.entries, e.bytes, e.budget)
}

func (*tooLargeError) Unwrap() error { return ErrTooLarge }

// Budget returns how many bytes of a ManagedResource its inventory may take.
func Budget(mr *resourcesv1alpha1.ManagedResource) int {
	return etcdLimit - reserve - jsonSize(mr.ObjectMeta) - jsonSize(mr.Spec)
}

// Fits returns an error unless the inventory can be stored within the
// budget whatever becomes of its entries.
func (inv Inventory) Fits(budget int) error {
	size := 0
	for _, entry := range inv {
		entry.State = Settled
		size += storedSize(entry.reference(bare)) + markSize
	}
	if size > budget {
		return &tooLargeError{entries: len(inv), bytes: size, budget: budget}
	}
	return nil
}

// References returns the inventory as status.resources. Past the budget it
// drops the copies of labels and annotations, then the end of the hashes, and then the rest.
func (inv Inventory) References(budget int) []resourcesv1alpha1.ObjectReference {
	if len(inv) == 0 {
		return nil
	}
	entries := inv.Sorted()
	references := make([]resourcesv1alpha1.ObjectReference, len(entries))
	for level := withCopies; ; level-- {
		size := 0
		for i, entry := range entries {
			references[i] = entry.reference(level)
			size += storedSize(references[i])
		}
		if size <= budget || level == bare {
			return references
		}
	}
}

// storedSize includes the comma after the entry.
func storedSize(reference resourcesv1alpha1.ObjectReference) int { return jsonSize(reference) + 1 }

func jsonSize[T any](value T) int {
	encoded, _ := json.Marshal(value) // API types always encode.
	return len(encoded)
}
