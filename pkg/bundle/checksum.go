package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"

	"k8s.io/utils/lru"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// checksums remembers recent sums by a fingerprint that reads each value once.
// The sum itself reads 500 MB for a key of 500 kB that holds 1,000 objects.
var checksums = lru.New(1024)

// checksum returns what hashes each stored value once for every object in it, as Gardener
// does. Any other sum would reset the conditions of all that graft takes over.
func checksum(inputs []*input) func() string {
	var fingerprint []byte
	values, counts := make([][]byte, len(inputs)), make([]int, len(inputs))
	for i, in := range inputs {
		values[i], counts[i] = in.stored, in.managedObjects()
		fingerprint = fmt.Appendf(fingerprint, "%d %x\n", counts[i], sha256.Sum256(in.stored))
	}
	key := sha256.Sum256(fingerprint)
	return sync.OnceValue(func() string {
		remembered, _ := checksums.Get(key)
		if sum, found := remembered.(string); found {
			return sum
		}
		hash := sha256.New()
		for i, value := range values {
			for range counts[i] {
				hash.Write(value)
			}
		}
		sum := hex.EncodeToString(hash.Sum(nil))
		checksums.Add(key, sum)
		return sum
	})
}

// AwaitChecksum returns what gives the Checksum, also of a bundle that was decoded with SumsLater. It does not keep the bundle in memory.
func (b *Bundle) AwaitChecksum() func() string {
	if b.sum != nil {
		return b.sum
	}
	sum := b.Checksum
	return func() string { return sum }
}

func (in *input) managedObjects() int {
	var count int
	for _, m := range in.manifests {
		if annotationsOf(m.Object)[resourcesv1alpha1.Mode] != resourcesv1alpha1.ModeIgnore {
			count++
		}
	}
	return count
}
