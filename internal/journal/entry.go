package journal

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

const (
	// namespaceLabel is the namespace that an entry is about, wherever it had to be stored.
	namespaceLabel = graftv1alpha1.Prefix + "namespace"
	// objectsLabel is the number of its objects.
	objectsLabel = graftv1alpha1.Prefix + "objects"
	// timeLayout starts each name, so that names sort by time, also after a restore.
	timeLayout = "20060102t150405.000000"
	// objectsPerEntry keeps an entry far below what etcd takes, whatever the objects are called.
	objectsPerEntry = 500
)

// split returns the entries that hold an intent, without a namespace of their own yet.
func split(intent graftv1alpha1.JournalEntrySpec, ownNamespace string) (entries []*graftv1alpha1.JournalEntry) {
	content, _ := json.Marshal(intent) // API types always have a JSON form.
	sum := sha256.Sum256(content)
	chunks := slices.Collect(slices.Chunk(intent.Objects, objectsPerEntry))
	if intent.Rollback != nil {
		chunks = append(chunks, nil)
	}
	for _, objects := range chunks {
		entry := &graftv1alpha1.JournalEntry{Spec: intent, ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("%s-%x-%d", intent.Time.UTC().Format(timeLayout), sum[:4], len(entries)),
			Labels: map[string]string{
				namespaceLabel: cmp.Or(intent.ManagedResource.Namespace, ownNamespace),
				objectsLabel:   strconv.Itoa(len(objects)),
			},
		}}
		entry.Spec.Objects = objects
		entries = append(entries, entry)
	}
	return entries
}

// summary is what retention needs of an entry. Its metadata has it all.
type summary struct {
	name    string
	time    time.Time
	objects int
}

func summarize(entry metav1.Object) summary {
	s := summary{name: entry.GetName(), time: entry.GetCreationTimestamp().Time}
	prefix, _, _ := strings.Cut(s.name, "-")
	if named, err := time.Parse(timeLayout, prefix); err == nil {
		s.time = named
	}
	s.objects, _ = strconv.Atoi(entry.GetLabels()[objectsLabel]) // An entry that graft did not make counts as empty.
	return s
}
