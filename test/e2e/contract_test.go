package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/andybalholm/brotli"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func contractCompress(text string) []byte {
	GinkgoHelper()
	var compressed bytes.Buffer
	writer := brotli.NewWriterLevel(&compressed, 2)
	must(writer.Write([]byte(text)))
	Expect(writer.Close()).To(Succeed())
	return compressed.Bytes()
}

// contractHeld is a ConfigMap that a finalizer keeps from going.
func contractHeld(name string) string {
	return mergedYAML(configMapYAML(name, "1"), `metadata: {finalizers: [example.test/hold]}`)
}

var _ = Describe("Gardener's contract", func() {
	var ns string
	BeforeEach(func() { ns = newNamespace() })

	Describe("on Secrets and the status", func() {
		It("applies plain and compressed keys, and sums each once per object", func() {
			plain := []byte(joinManifests(ns, configMapYAML("a", "1"), configMapYAML("b", "1"),
				annotatedYAML(configMapYAML("released", "1"), resourcesv1alpha1.Mode, "Ignore")))
			compressed := contractCompress(joinManifests(ns, configMapYAML("c", "1")))
			b := draftBundle(ns, "app").withData(map[string][]byte{"z.yaml": plain, "data.yaml.br": compressed}).create().waitApplied()

			Expect(b.applied()).To(haveCondition("True", "ApplySucceeded"))
			Expect(b.inventory()).To(HaveExactElements("ConfigMap/a", "ConfigMap/b", "ConfigMap/c"))
			Expect(target.configMap(ns, "c").value()).To(Equal("1"))
			Expect(b.mr().Status.SecretsDataChecksum).To(HaveValue(Equal(fmt.Sprintf("%x", sha256.Sum256(slices.Concat(compressed, plain, plain))))))
			Expect(b.mr().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager"))
		})

		It("writes the inventory as Gardener reads it", func() {
			role := uniqueName("role")
			b := draftBundle(ns, "app",
				flowYAML("rbac.authorization.k8s.io/v1", "ClusterRole", role, ""),
				mergedYAML(configMapYAML(ns, "1"), `metadata: {namespace: null, labels: {own: x}, annotations: {note: z}}`),
			).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.InjectLabels = map[string]string{"injected": "x"}
			}).create().waitApplied()

			entries := b.mr().Status.Resources
			Expect(entries).To(HaveExactElements(
				HaveField("ObjectReference", corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: "default", Name: ns}),
				HaveField("ObjectReference", corev1.ObjectReference{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: role})))
			Expect(entries[0].Labels).To(Equal(map[string]string{"own": "x", "injected": "x", resourcesv1alpha1.ManagedBy: "gardener"}))
			Expect(entries[0].Annotations).To(And(HaveKeyWithValue("note", "z"), Not(HaveKey(resourcesv1alpha1.Origin))))
			Expect(target.configMap("default", ns).annotations()).To(And(
				HaveKeyWithValue(resourcesv1alpha1.Origin, b.origin()), HaveKeyWithValue(resourcesv1alpha1.Description, HavePrefix("DO NOT EDIT"))))
		})

		It("reports a missing Secret, and applies a Secret that is referred to later", func() {
			b := draftBundle(ns, "app").withData(nil).create().waitReason("CannotReadSecret", "app")
			Expect(b.applied().Status).To(BeEquivalentTo("False"))
			Expect(b.mr().Status.ObservedGeneration).To(BeZero())

			b.update(configMapYAML("a", "1")).waitApplied()
			source.putSecret(ns, "more", manifestData(ns, []string{configMapYAML("b", "1")}))
			b.patch(`spec: {secretRefs: [{name: app}, {name: more}]}`)
			Expect(b.waitApplied().inventory()).To(ConsistOf("ConfigMap/a", "ConfigMap/b"))
			Expect(source.object("Secret", ns, "app").get().GetFinalizers()).To(BeEmpty())
		})

		It("gives ApplyFailed for a document without a type, and DecodingFailed for broken YAML", func() {
			b := newBundle(ns, "app", "metadata: {name: a}").waitReason("ApplyFailed", "objects.yaml")
			Expect(b.applied().Status).To(BeEquivalentTo("False"))
			b.update("a: [").waitReason("DecodingFailed", "objects.yaml")
		})

		DescribeTable("resets the health conditions, and moves the checksum only at the end",
			func(next ...string) {
				b := newBundle(ns, "app", configMapYAML("a", "1"), contractHeld("held")).waitHealthy()
				checksum := b.mr().Status.SecretsDataChecksum

				b.update(next...).waitReason("DeletionPending", "held")
				Expect(b.applied()).To(haveCondition("Progressing", "DeletionPending"))
				Expect(b.healthy()).To(haveCondition("Unknown", "ChecksPending"))
				Expect(b.progressing()).To(haveCondition("Unknown", "ChecksPending"))
				Expect(b.mr().Status.SecretsDataChecksum).To(Equal(checksum))

				Eventually(target.configMap(ns, "held").terminating).Should(BeTrue())
				target.configMap(ns, "held").patch(`metadata: {finalizers: null}`)
				Expect(b.waitHealthy().mr().Status.SecretsDataChecksum).NotTo(Equal(checksum))
			},
			Entry("for changed data", configMapYAML("a", "2")),
			Entry("for an added object", configMapYAML("a", "1"), configMapYAML("b", "1")),
		)

		It("moves a condition's times only with its content, and keeps conditions of other types", func() {
			b := draftBundle(ns, "app").withData(nil).create().waitReason("CannotReadSecret")
			long := metav1.NewTime(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Local())
			Eventually(func() error {
				mr := b.mr()
				mr.Status.Conditions = append(mr.Status.Conditions, resourcesv1alpha1.Condition{Type: "Other", Status: "True", Reason: "Theirs"})
				for i := range mr.Status.Conditions {
					mr.Status.Conditions[i].LastTransitionTime, mr.Status.Conditions[i].LastUpdateTime = long, long
				}
				return source.Status().Update(ctx, mr)
			}).Should(Succeed())
			haveTimes := func(transition, update OmegaMatcher) OmegaMatcher {
				return And(HaveField("LastTransitionTime", transition), HaveField("LastUpdateTime", update))
			}

			b.reconcile()
			Consistently(b.applied).Should(haveTimes(Equal(long), Equal(long)))
			b.patch(`spec: {secretRefs: [{name: other}]}`)
			Expect(b.waitReason("CannotReadSecret", "other").applied()).To(haveTimes(Equal(long), Not(Equal(long))))
			b.patch(`spec: {secretRefs: []}`)
			Expect(b.waitHealthy().applied()).To(haveTimes(Not(Equal(long)), Not(Equal(long))))
			Expect(b.mr().Status.Condition("Other")).To(And(haveCondition("True", "Theirs"), haveTimes(Equal(long), Equal(long))))
		})

		It("passes on the server's words for 401", func() {
			g := launchGraft(ns, "--target-kubeconfig="+must(target.NewTokenUser("expired")).Kubeconfig)
			g.newBundle(ns, "app", configMapYAML("a", "1")).waitReason("ApplyFailed", ": Unauthorized")
		})

		It("passes on the server's words for 403, about a Secret too", func() {
			g := launchGraft(ns, "--target-kubeconfig="+must(target.NewUser(uniqueName("nobody"))).Kubeconfig)
			g.newBundle(ns, "config", configMapYAML("a", "1")).waitReason("ApplyFailed", "forbidden: User")
			g.newBundle(ns, "secret", flowYAML("v1", "Secret", "a", "stringData: {a: b}")).waitReason("ApplyFailed", "forbidden: User")
		})
	})

	Describe("on labels and annotations", func() {
		It("injects labels by shape, and lets nothing override managed-by", func() {
			db := mergedYAML(workloadOfKind("StatefulSet", "db"), contractClaimTemplates, `metadata: {labels: {team: theirs}}`)
			draftBundle(ns, "app", db).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.InjectLabels = map[string]string{"team": "ours", resourcesv1alpha1.ManagedBy: "me"}
			}).create().waitApplied()

			live := target.object("StatefulSet", ns, "db")
			for _, holder := range []string{"", "spec.template.", "spec.volumeClaimTemplates.0."} {
				Expect(live.field(holder+"metadata.labels")).To(
					And(HaveKeyWithValue("team", "ours"), HaveKeyWithValue(resourcesv1alpha1.ManagedBy, "gardener")), holder)
			}
			Expect(live.field("spec.selector.matchLabels")).To(equalYAML(`{app: db}`))
		})

		DescribeTable("keeps what others added or edited, until forced",
			func(section, force string) {
				with := func(keys string) string { return `metadata: {` + section + `: {` + keys + `}}` }
				b := newBundle(ns, "app", mergedYAML(configMapYAML("a", "1"), with(`wanted: x, dropped: x, edited: x`))).waitApplied()
				live := target.configMap(ns, "a")
				keys := live.fieldAt("metadata." + section)

				live.patchAs("kubectl-edit", with(`wanted: z, added: z`))
				Eventually(keys).Should(HaveKeyWithValue("wanted", "x"))
				b.annotate(resourcesv1alpha1.Ignore, "true") // Or the edit would be reverted before the key is dropped.
				b.waitReason("ManagedResourceIgnored")
				live.patchAs("kubectl-edit", with(`edited: z`))
				b.update(mergedYAML(configMapYAML("a", "1"), with(`wanted: x`))).annotate(resourcesv1alpha1.Ignore, "")
				b.waitApplied()
				Expect(keys()).To(And(HaveKeyWithValue("added", "z"), HaveKeyWithValue("edited", "z"), Not(HaveKey("dropped"))))

				b.patch(`spec: {` + force + `: true}`)
				b.waitApplied()
				Expect(keys()).To(And(HaveKey("wanted"), Not(HaveKey("added")), Not(HaveKey("edited"))))
				live.patch(with(`later: z`))
				Eventually(keys).ShouldNot(HaveKey("later"))
				Expect(live.stamp()).To(Equal(b.origin()))
				Expect(live.labels()).To(HaveKey(resourcesv1alpha1.ManagedBy))
			},
			Entry("among the labels", "labels", "forceOverwriteLabels"),
			Entry("among the annotations", "annotations", "forceOverwriteAnnotations"),
		)

		It("keeps only the collector's references that the manifest has", func() {
			ours, theirs := resourcesv1alpha1.ReferencePrefix+"secret-2c26b46b", resourcesv1alpha1.ReferencePrefix+"secret-fcde2b2e"
			newBundle(ns, "app", annotatedYAML(configMapYAML("a", "1"), ours, "foo")).waitApplied()
			target.configMap(ns, "a").annotate(theirs, "bar")
			Eventually(target.configMap(ns, "a").annotations).Should(And(HaveKey(ours), Not(HaveKey(theirs))))
		})
	})

	Describe("on being ignored", func() {
		It("creates an ignored object, leaves it to be edited, and still recreates and prunes it", func() {
			manifest := func(replicas int) string {
				return annotatedYAML(deploymentYAML("web", replicas), resourcesv1alpha1.Ignore, "T")
			}
			b := draftBundle(ns, "app", manifest(1)).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.InjectLabels = map[string]string{"team": "a"}
			}).create().waitApplied()
			live := target.object("Deployment", ns, "web")
			Expect(live.labels()).To(Equal(map[string]string{resourcesv1alpha1.ManagedBy: "gardener"}))
			Expect(live.annotations()).To(Equal(map[string]string{resourcesv1alpha1.Ignore: "T", resourcesv1alpha1.Origin: b.origin()}))
			Expect(live.field("spec.template.metadata.labels")).To(equalYAML(`{app: web}`))

			live.patchAs("kubectl-edit", `spec: {replicas: 5, paused: true}`)
			b.update(manifest(2)).completeForcedPass()
			Expect(live.field("spec")).To(And(HaveKeyWithValue("replicas", int64(5)), HaveKeyWithValue("paused", true)))

			live.delete()
			Eventually(live.fieldAt("spec.replicas")).Should(BeEquivalentTo(2))
			b.update()
			live.waitGone()
		})

		It("takes the description off an object that becomes ignored, and takes the object back later", func() {
			b := newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()
			live := target.configMap(ns, "a")
			b.update(annotatedYAML(configMapYAML("a", "2"), resourcesv1alpha1.Ignore, "true")).waitApplied()
			Expect(live.value()).To(Equal("1"))
			Expect(live.annotations()).NotTo(HaveKey(resourcesv1alpha1.Description))

			b.update(annotatedYAML(configMapYAML("a", "2"), resourcesv1alpha1.Ignore, "yes")).waitApplied() // Not truthy.
			Expect(live.value()).To(Equal("2"))
		})

		It("releases an object with mode: Ignore, and does not apply it again", func() {
			b := newBundle(ns, "app", configMapYAML("a", "1")).waitApplied()
			live := target.configMap(ns, "a")
			b.update(annotatedYAML(configMapYAML("a", "2"), resourcesv1alpha1.Mode, "Ignore")).waitApplied()
			Expect(b.inventory()).To(BeEmpty())
			Expect(live.value()).To(Equal("1"))
			Expect(live.annotations()).To(BeEmpty())
			Expect(live.labels()).To(HaveKey(resourcesv1alpha1.ManagedBy))

			live.delete()
			b.completeForcedPass()
			Expect(live.exists()).To(BeFalse())
		})

		It("suspends an ignored ManagedResource, resumes it, and still deletes for it", func() {
			g := startGraft(ns)
			b := g.newBundle(ns, "app", configMapYAML("a", "1"), deploymentYAML("web", 1)).waitReason("DeploymentUnhealthy")
			live, before := target.configMap(ns, "a"), b.mr().Status

			b.annotate(resourcesv1alpha1.Ignore, "1")
			b.waitReason("ManagedResourceIgnored")
			live.patchAs("kubectl-edit", `data: {key: edited}`)
			b.patch(`spec: {injectLabels: {team: a}}`)
			Consistently(live.value).Should(Equal("edited"))
			Expect(b.applied()).To(haveCondition("True", "ManagedResourceIgnored"))
			Expect(b.healthy()).To(haveCondition("True", "ManagedResourceIgnored"))
			Expect(b.progressing()).To(haveCondition("False", "ManagedResourceIgnored"))
			Expect(b.mr().Status).To(And(HaveField("Resources", before.Resources), HaveField("ObservedGeneration", before.ObservedGeneration)))

			b.annotate(resourcesv1alpha1.Ignore, "")
			b.waitApplied().waitReason("DeploymentUnhealthy")
			Expect(live.value()).To(Equal("1"))

			b.annotate(resourcesv1alpha1.Ignore, "true")
			b.remove()
			Expect(live.exists()).To(BeFalse())
		})

		It("adds no finalizer to a ManagedResource that starts out ignored", func() {
			b := draftBundle(ns, "app", configMapYAML("a", "1")).withAnnotation(resourcesv1alpha1.Ignore, "true").create().waitReason("ManagedResourceIgnored")
			Expect(b.mr().Finalizers).To(BeEmpty())
			Expect(target.configMap(ns, "a").exists()).To(BeFalse())
		})
	})

	Describe("on the operation annotation", func() {
		It("sends a current object again for reconcile, and removes no other value", func() {
			b := newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
			writes := func() int { return len(target.writes(sharedUser, ns)) }
			Eventually(writes).Should(Equal(1))
			b.reconcile()
			Eventually(writes).Should(Equal(2))

			b.annotate(resourcesv1alpha1.Operation, "restore")
			Expect(b.completePass().annotations()).To(HaveKeyWithValue(resourcesv1alpha1.Operation, "restore"))
		})

		It("neither applies nor deletes during wait-for-state", func() {
			b := newBundle(ns, "app", configMapYAML("a", "1")).waitHealthy()
			b.annotate(resourcesv1alpha1.Operation, "wait-for-state")
			b.patch(`spec: {secretRefs: []}`)
			b.delete()
			Consistently(target.configMap(ns, "a").exists, 3*time.Second).Should(BeTrue()) // Longer than a prune waits for claims.

			b.annotate(resourcesv1alpha1.Operation, "reconcile")
			b.waitGone()
			Expect(target.configMap(ns, "a").exists()).To(BeFalse())
		})
	})

	Describe("on invalid updates", func() {
		selecting := func(app string) string {
			return fmt.Sprintf(`spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}}}`, app)
		}
		recreatable := func(replicas int) string {
			return annotatedYAML(deploymentYAML("web", replicas), resourcesv1alpha1.DeleteOnInvalidUpdate, "true")
		}

		It("keeps the UID for a valid update, and changes it for an invalid one only if annotated", func() {
			b := newBundle(ns, "app", deploymentYAML("web", 1)).waitApplied()
			live := target.object("Deployment", ns, "web")
			uid := live.uid()

			b.update(mergedYAML(deploymentYAML("web", 1), selecting("b"))).waitReason("ApplyFailed", "immutable", resourcesv1alpha1.DeleteOnInvalidUpdate)
			b.update(recreatable(2)).waitApplied()
			Expect(live.uid()).To(Equal(uid))
			b.update(mergedYAML(recreatable(2), selecting("b"))).waitApplied()
			Expect(live.uid()).NotTo(Equal(uid))
		})

		It("deletes with the annotated propagation, and not at all with an unknown one", func() {
			b := newBundle(ns, "app", recreatable(1)).waitApplied()
			live := target.object("Deployment", ns, "web")
			uid := live.uid()
			child := target.create(ns, mergedYAML(configMapYAML("child", "1"),
				fmt.Sprintf(`metadata: {ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: %q}]}`, uid)))
			changed := func(propagation string) string {
				return annotatedYAML(mergedYAML(recreatable(1), selecting("b")), resourcesv1alpha1.DeletionPropagationOnInvalidUpdate, propagation)
			}

			b.update(changed("Sideways")).waitReason("ApplyFailed", "Sideways", "Orphan")
			Expect(live.uid()).To(Equal(uid))
			b.update(changed("Orphan")).waitApplied()
			Expect(live.uid()).NotTo(Equal(uid))
			Expect(child.get().GetOwnerReferences()).To(BeEmpty())
		})

		It("recreates an immutable ConfigMap and Secret without any annotation", func() {
			frozen := func(value string) []string {
				return []string{configMapYAML("a", value) + "immutable: true", flowYAML("v1", "Secret", "a", "immutable: true\nstringData: {key: "+value+"}")}
			}
			target.create(ns, frozen("wrong")...)
			b := newBundle(ns, "app", frozen("right")...).reconcile().waitApplied()
			Expect(target.configMap(ns, "a").value()).To(Equal("right"))
			b.update(frozen("next")...).waitApplied()
			Expect(target.object("Secret", ns, "a").value()).To(Equal("bmV4dA=="))
		})
	})

	Describe("on deletion", func() {
		It("turns unhealthy while it is deleted", func() {
			b := newBundle(ns, "app", contractHeld("held")).waitHealthy()
			b.delete()
			Eventually(b.healthy).Should(haveCondition("False", "DeletionPending"))
			Expect(b.progressing()).To(haveCondition("True", "DeletionPending"))
			b.waitReason("DeletionPending", "held", "example.test/hold")
			Expect(b.applied()).To(haveCondition("Progressing", "DeletionPending"))

			target.configMap(ns, "held").patch(`metadata: {finalizers: null}`)
			b.waitGone()
		})

		It("spares kept and collectable objects in a prune and in a deletion", func() {
			spared := func(suffix string) []string {
				return []string{
					annotatedYAML(configMapYAML("kept-"+suffix, "1"), resourcesv1alpha1.KeepObject, "true"),
					mergedYAML(configMapYAML("collectable-"+suffix, "1"), `metadata: {labels: {`+resourcesv1alpha1.GarbageCollectable+`: "true"}}`),
				}
			}
			g := startGraft(ns, "--garbage-collector-sync-period=1h")
			b := g.newBundle(ns, "app", slices.Concat(spared("pruned"), spared("deleted"))...).waitApplied()
			Expect(b.update(spared("deleted")...).waitApplied().inventory()).To(HaveLen(2))
			b.remove()
			for _, name := range []string{"kept-pruned", "collectable-pruned", "kept-deleted", "collectable-deleted"} {
				Expect(target.configMap(ns, name).exists()).To(BeTrue(), name)
			}
		})

		It("prunes despite keepObjects, and collectable objects too while no collector runs", func() {
			collectable := mergedYAML(configMapYAML("dropped", "1"), `metadata: {labels: {`+resourcesv1alpha1.GarbageCollectable+`: "true"}}`)
			b := draftBundle(ns, "app", configMapYAML("a", "1"), collectable).
				withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.KeepObjects = new(true) }).create().waitApplied()
			b.update(configMapYAML("a", "1")).waitApplied().remove()
			Expect(target.configMap(ns, "dropped").exists()).To(BeFalse())
			Expect(target.configMap(ns, "a").value()).To(Equal("1"))
		})

		It("frees a stuck object once finalize-deletion-after has passed, and reports a value that is no duration", func() {
			g := startGraft(ns)
			b := g.newBundle(ns, "app", annotatedYAML(contractHeld("held"), resourcesv1alpha1.FinalizeDeletionAfter, "soon")).waitApplied()
			live := target.configMap(ns, "held")
			b.update().waitReason("DeletionPending", "soon")

			live.annotate(resourcesv1alpha1.FinalizeDeletionAfter, "1h")
			b.waitReason("DeletionPending", "example.test/hold")
			Consistently(live.exists).Should(BeTrue())
			live.annotate(resourcesv1alpha1.FinalizeDeletionAfter, "2s")
			live.waitGone()
			b.waitApplied()
		})

		It("frees a stuck Namespace too", func() {
			stuck := uniqueName("stuck")
			b := newBundle(ns, "app", annotatedYAML(flowYAML("v1", "Namespace", stuck, `spec: {finalizers: [example.test/hold]}`),
				resourcesv1alpha1.FinalizeDeletionAfter, "1s")).waitApplied()
			live := target.object("Namespace", "", stuck)
			Expect(live.field("spec.finalizers")).To(ContainElement("example.test/hold"))
			b.remove()
			Expect(live.exists()).To(BeFalse())
		})

		DescribeTable("deletes a StatefulSet's claims",
			func(asked bool) {
				b := draftBundle(ns, "app", mergedYAML(workloadOfKind("StatefulSet", "db"), contractClaimTemplates)).
					withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.DeletePersistentVolumeClaims = &asked }).create().waitApplied()
				claim := func(name string) *object {
					return target.create(ns, mergedYAML(flowYAML("v1", "PersistentVolumeClaim", name, "spec: "+contractClaimSpec), `metadata: {labels: {app: db}}`))
				}
				its, neighbours := claim("data-db-0"), claim("data-db-backup-0")
				b.remove()
				Expect(its.terminating() || !its.exists()).To(Equal(asked))
				Expect(neighbours.get().GetDeletionTimestamp()).To(BeNil())
			},
			Entry("when asked to", true),
			Entry("only then", false),
		)

		It("does not prune an object that an equivalent kind has replaced", func() {
			before, after := uniqueName("before")+".test", uniqueName("after")+".test"
			target.create(ns, widgetCRDYAML(before), widgetCRDYAML(after))
			b := draftBundle(ns, "app", widgetYAML(before, "moved"), widgetYAML(before, "dropped")).withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.Equivalences = [][]metav1.GroupKind{{{Group: before, Kind: "Widget"}, {Group: after, Kind: "Widget"}}}
			}).create().waitApplied()

			b.update(widgetYAML(after, "moved")).waitApplied()
			Expect(b.mr().Status.Resources).To(HaveExactElements(HaveField("APIVersion", after+"/v1")))
			Expect(target.object(before+"/v1/Widget", ns, "moved").exists()).To(BeTrue())
			Expect(target.object(before+"/v1/Widget", ns, "dropped").exists()).To(BeFalse())
		})
	})

	Describe("on classes", func() {
		It("leaves another class alone, and takes over only once the old finalizer is gone", func() {
			theirs := resourcesv1alpha1.Finalizer("theirs")
			b := draftBundle(ns, "app", configMapYAML("a", "1")).withClass("theirs")
			b.draft.Finalizers = []string{theirs}
			b.create()
			newBundle(ns, "later").waitHealthy()
			Expect(b.mr().Status).To(BeZero())

			b.patch(`spec: {class: ""}`)
			Consistently(target.configMap(ns, "a").exists).Should(BeFalse())
			Expect(b.mr().Finalizers).To(ConsistOf(theirs))
			b.patch(`metadata: {finalizers: null}`)
			b.waitHealthy()
		})

		DescribeTable("hands over to another controller",
			func(keep bool) {
				g := startGraft(ns)
				b := draftBundle(ns, "app", configMapYAML("a", "1")).
					withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.KeepObjects = &keep }).create().waitHealthy()
				uid := target.configMap(ns, "a").uid()

				b.patch(`spec: {class: ` + g.class + `}`)
				Expect(b.waitHealthy().mr().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager-" + g.class))
				isSameObject := target.configMap(ns, "a").uid() == uid
				Expect(isSameObject).To(Equal(keep))
				Expect(target.configMap(ns, "a").stamp()).To(Equal(b.origin()))
			},
			Entry("after deleting the objects", false),
			Entry("or keeping them", true),
		)

		It("serves every class for *, and does not count a change of class as a move", func() {
			// In the shared source, the shared graft would take this controller's finalizer for its own.
			third().createNamespace(ns)
			startGraft(ns, "--kubeconfig="+third().Kubeconfig, "--install-crds", "--resource-class=*")
			draftBundle(ns, "plain", configMapYAML("a", "1")).in(third()).create().waitHealthy()
			b := draftBundle(ns, "classy", configMapYAML("b", "1")).in(third()).withClass("any").create().waitHealthy()
			uid := target.configMap(ns, "b").uid()

			b.patch(`spec: {class: other}`)
			Expect(b.waitHealthy().mr().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager"))
			Expect(target.configMap(ns, "b").uid()).To(Equal(uid))
			b.remove()
			third().bundle(ns, "plain").remove()
		})
	})
})

const (
	contractClaimSpec      = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	contractClaimTemplates = `spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: ` + contractClaimSpec + `}]}`
)
