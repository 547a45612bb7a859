package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// These bring webhooks and an APIService that never answer, so they take turns in a target of their own.
var _ = Describe("a project's published manifests", Ordered, ContinueOnFailure, Label("bundles"), func() {
	var own *cluster
	BeforeAll(func() {
		sharedPath("bundles")
		// These two copy a workload's stamp to its children, which an audit has to see through.
		own = newCluster(controlplane.Options{Controllers: append([]string{"deployment-controller", "daemonset-controller"}, controlplane.DefaultControllers...)})
		// The API server needs many seconds of CPU for their CRDs.
		SetDefaultEventuallyTimeout(5 * time.Minute)
		DeferCleanup(resetEventuallyTimeout)
	})

	// install applies a folder, and gives the failures that the ManagedResource has reported at any time.
	install := func(folder publishedFolder) (*testBundle, func() []string) {
		ns := newNamespace()
		g := startGraft(ns, "--target-kubeconfig="+own.Kubeconfig)
		failures := watchApplyFailures(ns)
		b := draftBundle(ns, "app").withClass(g.class).withData(folder.data).create().waitApplied()
		Expect(failures()).To(BeEmpty())
		return b, failures
	}
	uninstall := func(b *testBundle, folders ...publishedFolder) {
		b.remove()
		Expect(own.everythingStamped(b.origin())).To(BeEmpty())
		for _, folder := range folders {
			for _, manifest := range folder.manifests {
				Expect(own.objectOf(manifest).exists()).To(BeFalse(), "%s is left", own.objectOf(manifest))
			}
		}
	}

	for _, name := range publishedFolderNames() {
		It(name+" is applied on the first try, stamped, and removed with nothing left", func() {
			folder := readPublishedFolder(name)
			b, _ := install(folder)
			folder.expectAppliedBy(b, own)
			uninstall(b, folder)
		})
	}

	It("kube-prometheus is upgraded from 0.17 to 0.18 with no UID changed, as planned, and passes an audit", func() {
		older, newer := readPublishedFolder("kube-prometheus-0.17"), readPublishedFolder("kube-prometheus-0.18")
		b, failures := install(older)
		before := older.expectAppliedBy(b, own)

		user, everything := cliUser{b.key.Namespace}, slices.Concat(older.manifests, newer.manifests)
		planUpgrade := func() outcome {
			return user.run("plan", "app", "-f", sharedPath("bundles", "kube-prometheus-0.18"), "--target-kubeconfig", own.Kubeconfig, "-o", "json")
		}
		planned, atPlan := cliJSON[cliPlan](planUpgrade().exits(1)), takeCLISnapshot(own, everything...)

		b.updateData(newer.data).waitApplied()
		Expect(failures()).To(BeEmpty())
		planned.expectOutcome(atPlan, takeCLISnapshot(own, everything...))
		planUpgrade().exits(0)
		Eventually(func() string { return own.kubectl("get", "replicasets", "-A", "-o", "yaml").ok() }).Should(ContainSubstring(b.origin()))
		audited := user.run("audit", "--target-kubeconfig", own.Kubeconfig).exits(0)
		Expect(audited.Stdout).To(HavePrefix("0 findings"))
		Expect(audited.Stderr).To(ContainSubstring("metrics.k8s.io/v1beta1 could not be listed"))
		after := newer.expectAppliedBy(b, own)
		for _, manifest := range older.manifests {
			o := own.objectOf(manifest)
			if uid, stays := after[o.String()]; stays {
				Expect(uid).To(Equal(before[o.String()]), "%s was recreated", o)
			} else {
				Expect(o.exists()).To(BeFalse(), "%s was not pruned", o)
			}
		}
		uninstall(b, older, newer)
	})
})

// publishedFolder holds a folder's files as a Secret's data, and its objects as read without graft's decoder.
type publishedFolder struct {
	data      map[string][]byte
	manifests []*unstructured.Unstructured
}

// publishedFolderNames runs while the specs are being declared, too early to skip or fail.
func publishedFolderNames() []string {
	entries, _ := os.ReadDir(filepath.Join("..", "..", "..", "shared", "bundles")) // BeforeAll reports its absence.
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

func readPublishedFolder(name string) publishedFolder {
	GinkgoHelper()
	folder := publishedFolder{data: map[string][]byte{}}
	files := os.DirFS(sharedPath("bundles", name))
	Expect(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content := must(fs.ReadFile(files, path))
		folder.data[strings.ReplaceAll(path, "/", "_")+".br"] = brotliOf(content)
		for _, u := range parseManifests(string(content)) {
			if !u.IsList() {
				folder.manifests = append(folder.manifests, u)
				continue
			}
			for _, item := range must(u.ToList()).Items {
				folder.manifests = append(folder.manifests, &item)
			}
		}
		return nil
	})).To(Succeed())
	Expect(folder.manifests).NotTo(BeEmpty())
	return folder
}

// expectAppliedBy checks every object, and returns their UIDs.
func (f publishedFolder) expectAppliedBy(b *testBundle, c *cluster) map[string]types.UID {
	GinkgoHelper()
	Expect(b.inventory()).To(HaveLen(len(f.manifests)))
	uids := map[string]types.UID{}
	for _, manifest := range f.manifests {
		o := c.objectOf(manifest)
		live := o.get()
		Expect(live.GetAnnotations()).To(HaveKeyWithValue(resourcesv1alpha1.Origin, b.origin()), o.String())
		Expect(live.GetLabels()).To(HaveKey(resourcesv1alpha1.ManagedBy), o.String())
		for key, value := range manifest.GetLabels() { // They hold the version, so they show an upgrade.
			Expect(live.GetLabels()).To(HaveKeyWithValue(key, value), o.String())
		}
		uids[o.String()] = live.GetUID()
	}
	return uids
}

// objectOf names a manifest's object. The client ignores the namespace of what is cluster-scoped.
func (c *cluster) objectOf(manifest *unstructured.Unstructured) *object {
	namespace := manifest.GetNamespace()
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	return c.object(manifest.GetAPIVersion()+"/"+manifest.GetKind(), namespace, manifest.GetName())
}

// everythingStamped searches every kind that the cluster serves.
func (c *cluster) everythingStamped(origin string) (found []string) {
	GinkgoHelper()
	lister := metadata.NewForConfigOrDie(c.Config)
	// Discovery lags behind the deletion of an APIService or a CRD.
	Eventually(func(g Gomega) {
		found = nil
		lists, err := discovery.NewDiscoveryClientForConfigOrDie(c.Config).ServerPreferredResources()
		g.Expect(err).NotTo(HaveOccurred())
		lists = discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists)
		for _, list := range lists {
			for _, resource := range list.APIResources {
				objects, err := lister.Resource(must(schema.ParseGroupVersion(list.GroupVersion)).WithResource(resource.Name)).List(ctx, metav1.ListOptions{})
				g.Expect(err).NotTo(HaveOccurred())
				for _, item := range objects.Items {
					if item.Annotations[resourcesv1alpha1.Origin] == origin {
						found = append(found, resource.Kind+" "+item.Namespace+"/"+item.Name)
					}
				}
			}
		}
	}).Should(Succeed())
	return found
}

// watchApplyFailures sees every status in the namespace, so a failure cannot hide behind a quick retry.
func watchApplyFailures(namespace string) func() []string {
	GinkgoHelper()
	watcher := must(client.NewWithWatch(source.Config, client.Options{Scheme: testScheme}))
	fromCache := &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	watch := must(watcher.Watch(ctx, &resourcesv1alpha1.ManagedResourceList{}, fromCache))
	DeferCleanup(watch.Stop)

	var failures []string
	return func() []string {
		GinkgoHelper()
		// A change of our own marks how far the watch has to be read.
		mark := uniqueName("mark")
		source.bundle(namespace, "app").annotate("example.com/mark", mark)
		for {
			event := <-watch.ResultChan()
			mr, ok := event.Object.(*resourcesv1alpha1.ManagedResource)
			Expect(ok).To(BeTrue(), "the watch ended: %v", event)
			if applied := mr.Status.Condition(resourcesv1alpha1.ResourcesApplied); applied.Status == resourcesv1alpha1.ConditionFalse {
				failures = append(failures, applied.Message)
			}
			if mr.Annotations["example.com/mark"] == mark {
				return slices.Compact(slices.Clone(failures))
			}
		}
	}
}
