package budget

import (
	"slices"

	"github.com/graft/graft/pkg/bundle"
)

const (
	// copies is how often an object that is being applied exists beside its
	// manifest: as read, as rendered, as a request, and as an answer before and after parsing.
	copies = 5
	// maxInFlight bounds the sizes of the objects that one pass applies at once.
	maxInFlight = 32 << 20
	// maxParallelism is the most objects that a pass applies at once.
	maxParallelism = 32
	// perObject covers an object's inventory entries, its result and what the server adds to it.
	perObject = 4 << 10
)

// roomToApply returns the memory that a pass over manifests takes, provided
// that it works on no more than parallelism of them at once.
func roomToApply(manifests []bundle.Manifest) (bytes, parallelism int) {
	sizes := make([]int, len(manifests))
	for i, m := range manifests {
		sizes[i] = perObject + sizeOf(m.Object.Object)
		bytes += sizes[i]
	}
	slices.Sort(sizes)
	slices.Reverse(sizes)
	var inFlight int
	for i, size := range sizes[:min(len(sizes), maxParallelism)] {
		if i > 0 && inFlight+size > maxInFlight {
			return bytes + copies*inFlight, i
		}
		inFlight += size
	}
	return bytes + copies*inFlight, maxParallelism
}

// sizeOf estimates the heap that manifest content takes.
func sizeOf(value any) int {
	// A map has a header, and slots for at least eight entries. A larger one may be half empty.
	const mapHeader, smallMap, mapEntry, listHeader, word = 48, 288, 80, 24, 16
	switch value := value.(type) {
	case map[string]any:
		size := mapHeader + max(smallMap, mapEntry*len(value))
		for key, child := range value {
			size += len(key) + sizeOf(child)
		}
		return size
	case []any:
		size := listHeader + word*len(value)
		for _, child := range value {
			size += sizeOf(child)
		}
		return size
	case string:
		return word + len(value)
	default:
		return word
	}
}
