package bundle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"k8s.io/utils/lru"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// checksums remembers recent sums by a fingerprint that reads each value once.
// The sum itself reads 500 MB for a key of 500 kB that holds 1,000 objects.
var checksums = lru.New(1024)

// checksum hashes each stored value once for every object in it, as Gardener
// does. Any other sum would reset the conditions of all that graft takes over.
func checksum(inputs []*input) string {
	var fingerprint []byte
	for _, in := range inputs {
		fingerprint = fmt.Appendf(fingerprint, "%d %x\n", in.managedObjects(), sha256.Sum256(in.stored))
	}
	key := sha256.Sum256(fingerprint)
	remembered, _ := checksums.Get(key)
	if sum, found := remembered.(string); found {
		return sum
	}

	hash := sha256.New()
	for _, in := range inputs {
		for range in.managedObjects() {
			hash.Write(in.stored)
		}
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	checksums.Add(key, sum)
	return sum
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
