package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/test/controlplane"
)

// takeoverSnapshot returns what a takeover must not change: all but the status and the rest of the metadata.
func takeoverSnapshot(objects []*object) map[string]any {
	GinkgoHelper()
	snapshot := map[string]any{}
	for _, o := range objects {
		live := o.get()
		live.Object["metadata"], live.Object["status"] = live.GetUID(), nil
		snapshot[o.String()] = live.Object
	}
	return snapshot
}

// takeoverLoad creates the items of an export, and gives them back their status and managedFields.
func takeoverLoad(c *cluster, path string) (objects []*object) {
	GinkgoHelper()
	for _, list := range parseManifests(string(must(os.ReadFile(path)))) {
		Expect(list.EachListItem(func(item runtime.Object) error {
			exported := item.(*unstructured.Unstructured)
			fresh := exported.DeepCopy()
			fresh.SetUID("")
			fresh.SetResourceVersion("")
			if fresh.GetKind() == "Job" { // These name the old UID, and the server makes them again.
				unstructured.RemoveNestedField(fresh.Object, "spec", "selector")
				for _, label := range []string{"controller-uid", "batch.kubernetes.io/controller-uid"} {
					unstructured.RemoveNestedField(fresh.Object, "spec", "template", "metadata", "labels", label)
				}
			}
			Expect(c.Create(ctx, fresh)).To(Succeed())

			o := c.object(exported.GetAPIVersion()+"/"+exported.GetKind(), exported.GetNamespace(), exported.GetName())
			if exported.GetKind() == "ManagedResource" {
				o.patchStatus(string(must(json.Marshal(exported.Object["status"]))))
			}
			o.patch(`{"metadata": {"managedFields": ` + string(must(json.Marshal(exported.GetManagedFields()))) + `}}`)
			Expect(o.get().GetManagedFields()).To(ConsistOf(exported.GetManagedFields()))
			objects = append(objects, o)
			return nil
		})).To(Succeed())
	}
	return objects
}

// takeoverAsGardener writes the objects and the inventory as Gardener's applier does.
func takeoverAsGardener(b *testBundle, manifests string) {
	GinkgoHelper()
	mr := b.mr()
	mr.Finalizers = []string{resourcesv1alpha1.Finalizer(mr.Class())}
	Expect(source.Update(ctx, mr)).To(Succeed())
	for _, u := range parseManifests(manifests) {
		labels := map[string]string{resourcesv1alpha1.ManagedBy: "gardener"}
		maps.Copy(labels, u.GetLabels())
		u.SetLabels(labels)
		if content.Get(u.Object, "spec", "template") != nil {
			content.Set(u.Object, "gardener", "spec", "template", "metadata", "labels", resourcesv1alpha1.ManagedBy)
		}
		u.SetAnnotations(map[string]string{resourcesv1alpha1.Origin: b.origin()})
		Expect(target.Create(ctx, u, client.FieldOwner("gardener-resource-manager"))).To(Succeed())
		mr.Status.Resources = append(mr.Status.Resources, resourcesv1alpha1.ObjectReference{
			ObjectReference: corev1.ObjectReference{APIVersion: u.GetAPIVersion(), Kind: u.GetKind(), Namespace: u.GetNamespace(), Name: u.GetName()},
			Labels:          labels,
		})
	}
	Expect(source.Status().Update(ctx, mr)).To(Succeed())
}

func takeoverWithKubectl(flags ...string) func(*testBundle, string) {
	return func(_ *testBundle, manifests string) {
		target.kubectl(append([]string{"apply", "-f", tempFile("shop.yaml", manifests)}, flags...)...).ok()
	}
}

func takeoverWithHelm(b *testBundle, manifests string) {
	chart := filepath.Dir(tempFile("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"))
	Expect(os.Mkdir(filepath.Join(chart, "templates"), 0o700)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(chart, "templates", "shop.yaml"), []byte(manifests), 0o600)).To(Succeed())
	target.helm("install", "shop", chart, "-n", b.key.Namespace).ok()
}

func takeoverWithoutManagedFields(_ *testBundle, manifests string) {
	for _, u := range parseManifests(manifests) {
		Expect(target.Create(ctx, u)).To(Succeed())
		Expect(target.Patch(ctx, u, mergePatch(`metadata: {managedFields: [{}]}`))).To(Succeed())
	}
}

var _ = Describe("a takeover", func() {
	DescribeTable("changes nothing but our marks, and later removes what leaves the manifests",
		func(install func(b *testBundle, manifests string)) {
			ns, class := newNamespace(), uniqueName("takeover")
			manifests := joinManifests(ns, string(must(os.ReadFile("testdata/takeover/manifests.yaml"))))
			b := draftBundle(ns, "shop", manifests).withClass(class).create()
			install(b, manifests)
			shop := func(kind string) *object { return target.object(kind, ns, "shop") }
			objects := []*object{shop("ConfigMap"), shop("Secret"), shop("Service"), shop("PersistentVolumeClaim"),
				shop("Deployment"), shop("HorizontalPodAutoscaler"), shop("Job")}
			shop("Deployment").scaleAs("kube-controller-manager", 7)
			shop("PersistentVolumeClaim").patchAs("kube-controller-manager", `spec: {volumeName: bound}`)
			before, nodePort := takeoverSnapshot(objects), shop("Service").field("spec.ports.0.nodePort")
			// The contract puts this label in every template, so pods that Gardener did not make roll once.
			content.Set(before[shop("Deployment").String()], "gardener", "spec", "template", "metadata", "labels", resourcesv1alpha1.ManagedBy)

			startGraft(ns, "--resource-class="+class)
			b.waitApplied()
			Expect(takeoverSnapshot(objects)).To(Equal(before))
			for _, o := range objects {
				Expect(o.stamp()).To(Equal(b.origin()))
			}

			b.update(regexp.MustCompile(`(?m)^.*# dropped\n`).ReplaceAllString(manifests, "")).waitApplied()
			Expect(strings.ToLower(string(must(json.Marshal(takeoverSnapshot(objects)))))).NotTo(ContainSubstring("stale"))
			Expect(shop("ConfigMap").labels()).To(And(HaveKey("tier"), Not(HaveKey("stale"))))
			Expect(shop("Deployment").field("spec.replicas")).To(BeEquivalentTo(7))
			Expect(shop("PersistentVolumeClaim").field("spec.volumeName")).To(Equal("bound"))
			Expect(shop("Service").field("spec.ports.0.nodePort")).To(Equal(nodePort))
		},
		Entry("from Gardener", takeoverAsGardener),
		Entry("from kubectl apply", takeoverWithKubectl()),
		Entry("from kubectl apply --server-side", takeoverWithKubectl("--server-side")),
		Entry("from Helm", takeoverWithHelm),
		Entry("of objects without managedFields", takeoverWithoutManagedFields),
	)

	It("of what Gardener's own binary left changes nothing but the managers", func() {
		export := sharedPath("takeover")
		// The export names its namespace, its class and its addresses, so it needs a cluster to itself.
		c := newCluster(controlplane.Options{})
		c.kubectl("create", "-f", filepath.Join(must(controlplane.RepositoryRoot()), "apis", "crds")).ok()
		c.kubectl("wait", "--for=condition=Established", "crd", "--all").ok()
		takeoverLoad(c, filepath.Join(export, "source.yaml"))
		objects := takeoverLoad(c, filepath.Join(export, "target.yaml"))
		Expect(objects).To(HaveLen(12))
		b := c.bundle("default", "legacy")
		before, theirs := takeoverSnapshot(objects), b.mr()
		web := c.object("Deployment", "default", "web")
		generation := web.get().GetGeneration()

		Expect(launchGraftWith("--kubeconfig="+c.Kubeconfig, "--cluster-id=seed").WaitReady()).To(Succeed())
		Eventually(func() any { return b.mr().Status.Resources }).Should(HaveEach(HaveField("Annotations", HaveKey("graft.dev/applied"))))
		b.waitApplied()
		Expect(takeoverSnapshot(objects)).To(Equal(before))
		Expect(web.get().GetGeneration()).To(Equal(generation))
		ours := b.mr()
		Expect(ours.Finalizers).To(Equal(theirs.Finalizers))
		Expect(ours.Status.SecretsDataChecksum).To(Equal(theirs.Status.SecretsDataChecksum))
		Expect(ours.Status.Resources).To(HaveLen(len(theirs.Status.Resources)))
		for i, entry := range ours.Status.Resources {
			Expect(entry.ObjectReference).To(Equal(theirs.Status.Resources[i].ObjectReference))
			Expect(c.object(entry.APIVersion+"/"+entry.Kind, entry.Namespace, entry.Name).stamp()).To(Equal("seed:default/legacy"))
		}

		secret := &corev1.Secret{}
		Expect(c.Get(ctx, b.key, secret)).To(Succeed())
		b.update(strings.NewReplacer(`, "old": "1"`, "", `, {"name": "OLD", "value": "1"}`, "").Replace(string(secret.Data["objects.yaml"]))).waitApplied()
		Expect(c.configMap("default", "settings").field("data")).To(equalYAML(`{kept: "1"}`))
		Expect(web.field("spec.template.spec.containers.0.env")).To(equalYAML(`[{name: KEPT, value: "1"}]`))
		Expect(web.field("spec.replicas")).To(BeEquivalentTo(7))
		Expect(c.object("Deployment", "default", "preserved").field("spec.replicas")).To(BeEquivalentTo(3))
	})
})
