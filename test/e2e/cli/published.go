package cli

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
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// These bring webhooks and an APIService that never answer, so they take turns in a target of their own.
var _ = Describe("a project's published manifests", Ordered, ContinueOnFailure, Label("bundles"), func() {
	var own *Cluster
	BeforeAll(func() {
		SharedPath("bundles")
		// These two copy a workload's stamp to its children, which an audit has to see through.
		own = NewCluster(controlplane.Options{Controllers: append([]string{"deployment-controller", "daemonset-controller"}, controlplane.DefaultControllers...)})
		// The API server needs many seconds of CPU for their CRDs.
		SetDefaultEventuallyTimeout(5 * time.Minute)
		DeferCleanup(ResetEventuallyTimeout)
	})

	// install applies a folder, and gives the failures that the ManagedResource has reported at any time.
	install := func(folder publishedFolder) (*Bundle, func() []string) {
		ns := NewNamespace()
		g := StartGraft(ns, "--target-kubeconfig="+own.Kubeconfig)
		failures := watchApplyFailures(ns)
		b := DraftBundle(ns, "app").WithClass(g.Class).WithData(folder.data).Create().WaitApplied()
		Expect(failures()).To(BeEmpty())
		return b, failures
	}
	uninstall := func(b *Bundle, folders ...publishedFolder) {
		b.Remove()
		Expect(own.EverythingStamped(b.Origin())).To(BeEmpty())
		for _, folder := range folders {
			for _, manifest := range folder.manifests {
				Expect(own.ObjectOf(manifest).Exists()).To(BeFalse(), "%s is left", own.ObjectOf(manifest))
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

		user, everything := CLIUser{NS: b.Key.Namespace}, slices.Concat(older.manifests, newer.manifests)
		planUpgrade := func() Outcome {
			return user.Run("plan", "app", "-f", SharedPath("bundles", "kube-prometheus-0.18"), "--target-kubeconfig", own.Kubeconfig, "-o", "json")
		}
		planned, atPlan := DecodeJSON[cliPlan](planUpgrade().Exits(1)), takeCLISnapshot(own, everything...)

		b.UpdateData(newer.data).WaitApplied()
		Expect(failures()).To(BeEmpty())
		planned.expectOutcome(atPlan, takeCLISnapshot(own, everything...))
		planUpgrade().Exits(0)
		Eventually(func() string { return own.Kubectl("get", "replicasets", "-A", "-o", "yaml").OK() }).Should(ContainSubstring(b.Origin()))
		audited := user.Run("audit", "--target-kubeconfig", own.Kubeconfig).Exits(0)
		Expect(audited.Stdout).To(HavePrefix("0 findings"))
		Expect(audited.Stderr).To(ContainSubstring("metrics.k8s.io/v1beta1 could not be listed"))
		after := newer.expectAppliedBy(b, own)
		for _, manifest := range older.manifests {
			o := own.ObjectOf(manifest)
			if uid, stays := after[o.String()]; stays {
				Expect(uid).To(Equal(before[o.String()]), "%s was recreated", o)
			} else {
				Expect(o.Exists()).To(BeFalse(), "%s was not pruned", o)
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
	files := os.DirFS(SharedPath("bundles", name))
	Expect(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content := Must(fs.ReadFile(files, path))
		folder.data[strings.ReplaceAll(path, "/", "_")+".br"] = BrotliOf(content)
		for _, u := range ParseManifests(string(content)) {
			if !u.IsList() {
				folder.manifests = append(folder.manifests, u)
				continue
			}
			for _, item := range Must(u.ToList()).Items {
				folder.manifests = append(folder.manifests, &item)
			}
		}
		return nil
	})).To(Succeed())
	Expect(folder.manifests).NotTo(BeEmpty())
	return folder
}

// expectAppliedBy checks every object, and returns their UIDs.
func (f publishedFolder) expectAppliedBy(b *Bundle, c *Cluster) map[string]types.UID {
	GinkgoHelper()
	Expect(b.Inventory()).To(HaveLen(len(f.manifests)))
	uids := map[string]types.UID{}
	for _, manifest := range f.manifests {
		o := c.ObjectOf(manifest)
		live := o.Get()
		Expect(live.GetAnnotations()).To(HaveKeyWithValue(resourcesv1alpha1.Origin, b.Origin()), o.String())
		Expect(live.GetLabels()).To(HaveKey(resourcesv1alpha1.ManagedBy), o.String())
		for key, value := range manifest.GetLabels() { // They hold the version, so they show an upgrade.
			Expect(live.GetLabels()).To(HaveKeyWithValue(key, value), o.String())
		}
		uids[o.String()] = live.GetUID()
	}
	return uids
}

// watchApplyFailures sees every status in the namespace, so a failure cannot hide behind a quick retry.
func watchApplyFailures(namespace string) func() []string {
	GinkgoHelper()
	watcher := Must(client.NewWithWatch(Source.Config, client.Options{Scheme: Scheme}))
	fromCache := &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	watch := Must(watcher.Watch(Ctx, &resourcesv1alpha1.ManagedResourceList{}, fromCache))
	DeferCleanup(watch.Stop)

	var failures []string
	return func() []string {
		GinkgoHelper()
		// A change of our own marks how far the watch has to be read.
		mark := UniqueName("mark")
		Source.Bundle(namespace, "app").Annotate("example.com/mark", mark)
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
