package lifecycle

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("Gardener's contract", func() {
	var ns string
	BeforeEach(func() { ns = NewNamespace() })

	Describe("on Secrets and the status", func() {
		It("applies plain and compressed keys, and sums each once per object", func() {
			plain := []byte(JoinManifests(ns, ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1"),
				AnnotatedYAML(ConfigMapYAML("released", "1"), resourcesv1alpha1.Mode, "Ignore")))
			compressed := Compress(JoinManifests(ns, ConfigMapYAML("c", "1")))
			b := DraftBundle(ns, "app").WithData(map[string][]byte{"z.yaml": plain, "data.yaml.br": compressed}).Create().WaitApplied()

			Expect(b.Applied()).To(HaveCondition("True", "ApplySucceeded"))
			Expect(b.Inventory()).To(HaveExactElements("ConfigMap/a", "ConfigMap/b", "ConfigMap/c"))
			Expect(Target.ConfigMap(ns, "c").Value()).To(Equal("1"))
			Expect(b.MR().Status.SecretsDataChecksum).To(HaveValue(Equal(fmt.Sprintf("%x", sha256.Sum256(slices.Concat(compressed, plain, plain))))))
			Expect(b.MR().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager"))
		})

		It("writes the inventory as Gardener reads it", func() {
			role := UniqueName("role")
			b := DraftBundle(ns, "app",
				FlowYAML("rbac.authorization.k8s.io/v1", "ClusterRole", role, ""),
				MergedYAML(ConfigMapYAML(ns, "1"), `metadata: {namespace: null, labels: {own: x}, annotations: {note: z}}`),
			).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.InjectLabels = map[string]string{"injected": "x"}
			}).Create().WaitApplied()

			entries := b.MR().Status.Resources
			Expect(entries).To(HaveExactElements(
				HaveField("ObjectReference", corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: "default", Name: ns}),
				HaveField("ObjectReference", corev1.ObjectReference{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRole", Name: role})))
			Expect(entries[0].Labels).To(Equal(map[string]string{"own": "x", "injected": "x", resourcesv1alpha1.ManagedBy: "gardener"}))
			Expect(entries[0].Annotations).To(And(HaveKeyWithValue("note", "z"), Not(HaveKey(resourcesv1alpha1.Origin))))
			Expect(Target.ConfigMap("default", ns).Annotations()).To(And(
				HaveKeyWithValue(resourcesv1alpha1.Origin, b.Origin()), HaveKeyWithValue(resourcesv1alpha1.Description, HavePrefix("DO NOT EDIT"))))
		})

		It("reports a missing Secret, and applies a Secret that is referred to later", func() {
			b := DraftBundle(ns, "app").WithData(nil).Create().WaitReason("CannotReadSecret", "app")
			Expect(b.Applied().Status).To(BeEquivalentTo("False"))
			Expect(b.MR().Status.ObservedGeneration).To(BeZero())

			b.Update(ConfigMapYAML("a", "1")).WaitApplied()
			Source.PutSecret(ns, "more", ManifestData(ns, []string{ConfigMapYAML("b", "1")}))
			b.Patch(`spec: {secretRefs: [{name: app}, {name: more}]}`)
			Expect(b.WaitApplied().Inventory()).To(ConsistOf("ConfigMap/a", "ConfigMap/b"))
			Expect(Source.Object("Secret", ns, "app").Get().GetFinalizers()).To(BeEmpty())
		})

		It("gives ApplyFailed for a document without a type, and DecodingFailed for broken YAML", func() {
			b := NewBundle(ns, "app", "metadata: {name: a}").WaitReason("ApplyFailed", "objects.yaml")
			Expect(b.Applied().Status).To(BeEquivalentTo("False"))
			b.Update("a: [").WaitReason("DecodingFailed", "objects.yaml")
		})

		DescribeTable("resets the health conditions, and moves the checksum only at the end",
			func(next ...string) {
				b := NewBundle(ns, "app", ConfigMapYAML("a", "1"), HeldConfigMapYAML("held")).WaitHealthy()
				checksum := b.MR().Status.SecretsDataChecksum

				b.Update(next...).WaitReason("DeletionPending", "held")
				Expect(b.Applied()).To(HaveCondition("Progressing", "DeletionPending"))
				Expect(b.Healthy()).To(HaveCondition("Unknown", "ChecksPending"))
				Expect(b.Progressing()).To(HaveCondition("Unknown", "ChecksPending"))
				Expect(b.MR().Status.SecretsDataChecksum).To(Equal(checksum))

				Eventually(Target.ConfigMap(ns, "held").Terminating).Should(BeTrue())
				Target.ConfigMap(ns, "held").Patch(`metadata: {finalizers: null}`)
				Expect(b.WaitHealthy().MR().Status.SecretsDataChecksum).NotTo(Equal(checksum))
			},
			Entry("for changed data", ConfigMapYAML("a", "2")),
			Entry("for an added object", ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")),
		)

		It("moves a condition's times only with its content, and keeps conditions of other types", func() {
			b := DraftBundle(ns, "app").WithData(nil).Create().WaitReason("CannotReadSecret")
			long := metav1.NewTime(time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Local())
			Eventually(func() error {
				mr := b.MR()
				mr.Status.Conditions = append(mr.Status.Conditions, resourcesv1alpha1.Condition{Type: "Other", Status: "True", Reason: "Theirs"})
				for i := range mr.Status.Conditions {
					mr.Status.Conditions[i].LastTransitionTime, mr.Status.Conditions[i].LastUpdateTime = long, long
				}
				return Source.Status().Update(Ctx, mr)
			}).Should(Succeed())
			haveTimes := func(transition, update OmegaMatcher) OmegaMatcher {
				return And(HaveField("LastTransitionTime", transition), HaveField("LastUpdateTime", update))
			}

			b.Reconcile()
			Consistently(b.Applied).Should(haveTimes(Equal(long), Equal(long)))
			b.Patch(`spec: {secretRefs: [{name: other}]}`)
			Expect(b.WaitReason("CannotReadSecret", "other").Applied()).To(haveTimes(Equal(long), Not(Equal(long))))
			b.Patch(`spec: {secretRefs: []}`)
			Expect(b.WaitHealthy().Applied()).To(haveTimes(Not(Equal(long)), Not(Equal(long))))
			Expect(b.MR().Status.Condition("Other")).To(And(HaveCondition("True", "Theirs"), haveTimes(Equal(long), Equal(long))))
		})

		It("passes on the server's words for 401", func() {
			g := LaunchGraft(ns, "--target-kubeconfig="+Must(Target.NewTokenUser("expired")).Kubeconfig)
			g.NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitReason("ApplyFailed", ": Unauthorized")
		})

		It("passes on the server's words for 403, about a Secret too", func() {
			g := LaunchGraft(ns, "--target-kubeconfig="+Must(Target.NewUser(UniqueName("nobody"))).Kubeconfig)
			g.NewBundle(ns, "config", ConfigMapYAML("a", "1")).WaitReason("ApplyFailed", "forbidden: User")
			g.NewBundle(ns, "secret", FlowYAML("v1", "Secret", "a", "stringData: {a: b}")).WaitReason("ApplyFailed", "forbidden: User")
		})
	})

	Describe("on labels and annotations", func() {
		It("injects labels by shape, and lets nothing override managed-by", func() {
			db := MergedYAML(WorkloadOfKind("StatefulSet", "db"), ClaimTemplates, `metadata: {labels: {team: theirs}}`)
			DraftBundle(ns, "app", db).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.InjectLabels = map[string]string{"team": "ours", resourcesv1alpha1.ManagedBy: "me"}
			}).Create().WaitApplied()

			live := Target.Object("StatefulSet", ns, "db")
			for _, holder := range []string{"", "spec.template.", "spec.volumeClaimTemplates.0."} {
				Expect(live.Field(holder+"metadata.labels")).To(
					And(HaveKeyWithValue("team", "ours"), HaveKeyWithValue(resourcesv1alpha1.ManagedBy, "gardener")), holder)
			}
			Expect(live.Field("spec.selector.matchLabels")).To(EqualYAML(`{app: db}`))
		})

		DescribeTable("keeps what others added or edited, until forced",
			func(section, force string) {
				with := func(keys string) string { return `metadata: {` + section + `: {` + keys + `}}` }
				b := NewBundle(ns, "app", MergedYAML(ConfigMapYAML("a", "1"), with(`wanted: x, dropped: x, edited: x`))).WaitApplied()
				live := Target.ConfigMap(ns, "a")
				keys := live.FieldAt("metadata." + section)

				live.PatchAs("kubectl-edit", with(`wanted: z, added: z`))
				Eventually(keys).Should(HaveKeyWithValue("wanted", "x"))
				b.Annotate(resourcesv1alpha1.Ignore, "true") // Or the edit would be reverted before the key is dropped.
				b.WaitReason("ManagedResourceIgnored")
				live.PatchAs("kubectl-edit", with(`edited: z`))
				b.Update(MergedYAML(ConfigMapYAML("a", "1"), with(`wanted: x`))).Annotate(resourcesv1alpha1.Ignore, "")
				b.WaitApplied()
				Expect(keys()).To(And(HaveKeyWithValue("added", "z"), HaveKeyWithValue("edited", "z"), Not(HaveKey("dropped"))))

				b.Patch(`spec: {` + force + `: true}`)
				b.WaitApplied()
				Expect(keys()).To(And(HaveKey("wanted"), Not(HaveKey("added")), Not(HaveKey("edited"))))
				live.Patch(with(`later: z`))
				Eventually(keys).ShouldNot(HaveKey("later"))
				Expect(live.Stamp()).To(Equal(b.Origin()))
				Expect(live.Labels()).To(HaveKey(resourcesv1alpha1.ManagedBy))
			},
			Entry("among the labels", "labels", "forceOverwriteLabels"),
			Entry("among the annotations", "annotations", "forceOverwriteAnnotations"),
		)

		It("keeps only the collector's references that the manifest has", func() {
			ours, theirs := resourcesv1alpha1.ReferencePrefix+"secret-2c26b46b", resourcesv1alpha1.ReferencePrefix+"secret-fcde2b2e"
			NewBundle(ns, "app", AnnotatedYAML(ConfigMapYAML("a", "1"), ours, "foo")).WaitApplied()
			Target.ConfigMap(ns, "a").Annotate(theirs, "bar")
			Eventually(Target.ConfigMap(ns, "a").Annotations).Should(And(HaveKey(ours), Not(HaveKey(theirs))))
		})
	})

	Describe("on being ignored", func() {
		It("creates an ignored object, leaves it to be edited, and still recreates and prunes it", func() {
			manifest := func(replicas int) string {
				return AnnotatedYAML(DeploymentYAML("web", replicas), resourcesv1alpha1.Ignore, "T")
			}
			b := DraftBundle(ns, "app", manifest(1)).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.InjectLabels = map[string]string{"team": "a"}
			}).Create().WaitApplied()
			live := Target.Object("Deployment", ns, "web")
			Expect(live.Labels()).To(Equal(map[string]string{resourcesv1alpha1.ManagedBy: "gardener"}))
			Expect(live.Annotations()).To(Equal(map[string]string{resourcesv1alpha1.Ignore: "T", resourcesv1alpha1.Origin: b.Origin()}))
			Expect(live.Field("spec.template.metadata.labels")).To(EqualYAML(`{app: web}`))

			live.PatchAs("kubectl-edit", `spec: {replicas: 5, paused: true}`)
			b.Update(manifest(2)).CompleteForcedPass()
			Expect(live.Field("spec")).To(And(HaveKeyWithValue("replicas", int64(5)), HaveKeyWithValue("paused", true)))

			live.Delete()
			Eventually(live.FieldAt("spec.replicas")).Should(BeEquivalentTo(2))
			b.Update()
			live.WaitGone()
		})

		It("takes the description off an object that becomes ignored, and takes the object back later", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()
			live := Target.ConfigMap(ns, "a")
			b.Update(AnnotatedYAML(ConfigMapYAML("a", "2"), resourcesv1alpha1.Ignore, "true")).WaitApplied()
			Expect(live.Value()).To(Equal("1"))
			Expect(live.Annotations()).NotTo(HaveKey(resourcesv1alpha1.Description))

			b.Update(AnnotatedYAML(ConfigMapYAML("a", "2"), resourcesv1alpha1.Ignore, "yes")).WaitApplied() // Not truthy.
			Expect(live.Value()).To(Equal("2"))
		})

		It("releases an object with mode: Ignore, and does not apply it again", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitApplied()
			live := Target.ConfigMap(ns, "a")
			b.Update(AnnotatedYAML(ConfigMapYAML("a", "2"), resourcesv1alpha1.Mode, "Ignore")).WaitApplied()
			Expect(b.Inventory()).To(BeEmpty())
			Expect(live.Value()).To(Equal("1"))
			Expect(live.Annotations()).To(BeEmpty())
			Expect(live.Labels()).To(HaveKey(resourcesv1alpha1.ManagedBy))

			live.Delete()
			b.CompleteForcedPass()
			Expect(live.Exists()).To(BeFalse())
		})

		It("suspends an ignored ManagedResource, resumes it, and still deletes for it", func() {
			g := StartGraft(ns)
			b := g.NewBundle(ns, "app", ConfigMapYAML("a", "1"), DeploymentYAML("web", 1)).WaitReason("DeploymentUnhealthy")
			live, before := Target.ConfigMap(ns, "a"), b.MR().Status

			b.Annotate(resourcesv1alpha1.Ignore, "1")
			b.WaitReason("ManagedResourceIgnored")
			live.PatchAs("kubectl-edit", `data: {key: edited}`)
			b.Patch(`spec: {injectLabels: {team: a}}`)
			Consistently(live.Value).Should(Equal("edited"))
			Expect(b.Applied()).To(HaveCondition("True", "ManagedResourceIgnored"))
			Expect(b.Healthy()).To(HaveCondition("True", "ManagedResourceIgnored"))
			Expect(b.Progressing()).To(HaveCondition("False", "ManagedResourceIgnored"))
			Expect(b.MR().Status).To(And(HaveField("Resources", before.Resources), HaveField("ObservedGeneration", before.ObservedGeneration)))

			b.Annotate(resourcesv1alpha1.Ignore, "")
			b.WaitApplied().WaitReason("DeploymentUnhealthy")
			Expect(live.Value()).To(Equal("1"))

			b.Annotate(resourcesv1alpha1.Ignore, "true")
			b.Remove()
			Expect(live.Exists()).To(BeFalse())
		})

		It("adds no finalizer to a ManagedResource that starts out ignored", func() {
			b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).WithAnnotation(resourcesv1alpha1.Ignore, "true").Create().WaitReason("ManagedResourceIgnored")
			Expect(b.MR().Finalizers).To(BeEmpty())
			Expect(Target.ConfigMap(ns, "a").Exists()).To(BeFalse())
		})
	})

	Describe("on the operation annotation", func() {
		It("sends a current object again for reconcile, and removes no other value", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
			writes := func() int { return len(Target.WritesBy(SharedUser, ns)) }
			Eventually(writes).Should(Equal(1))
			b.Reconcile()
			Eventually(writes).Should(Equal(2))

			b.Annotate(resourcesv1alpha1.Operation, "restore")
			Expect(b.CompletePass().Annotations()).To(HaveKeyWithValue(resourcesv1alpha1.Operation, "restore"))
		})

		It("neither applies nor deletes during wait-for-state", func() {
			b := NewBundle(ns, "app", ConfigMapYAML("a", "1")).WaitHealthy()
			b.Annotate(resourcesv1alpha1.Operation, "wait-for-state")
			b.Patch(`spec: {secretRefs: []}`)
			b.Delete()
			Consistently(Target.ConfigMap(ns, "a").Exists, 3*time.Second).Should(BeTrue()) // Longer than a prune waits for claims.

			b.Annotate(resourcesv1alpha1.Operation, "reconcile")
			b.WaitGone()
			Expect(Target.ConfigMap(ns, "a").Exists()).To(BeFalse())
		})
	})

	Describe("on invalid updates", func() {
		selecting := func(app string) string {
			return fmt.Sprintf(`spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}}}`, app)
		}
		recreatable := func(replicas int) string {
			return AnnotatedYAML(DeploymentYAML("web", replicas), resourcesv1alpha1.DeleteOnInvalidUpdate, "true")
		}

		It("keeps the UID for a valid update, and changes it for an invalid one only if annotated", func() {
			b := NewBundle(ns, "app", DeploymentYAML("web", 1)).WaitApplied()
			live := Target.Object("Deployment", ns, "web")
			uid := live.UID()

			b.Update(MergedYAML(DeploymentYAML("web", 1), selecting("b"))).WaitReason("ApplyFailed", "immutable", resourcesv1alpha1.DeleteOnInvalidUpdate)
			b.Update(recreatable(2)).WaitApplied()
			Expect(live.UID()).To(Equal(uid))
			b.Update(MergedYAML(recreatable(2), selecting("b"))).WaitApplied()
			Expect(live.UID()).NotTo(Equal(uid))
		})

		It("deletes with the annotated propagation, and not at all with an unknown one", func() {
			b := NewBundle(ns, "app", recreatable(1)).WaitApplied()
			live := Target.Object("Deployment", ns, "web")
			uid := live.UID()
			child := Target.CreateObjects(ns, MergedYAML(ConfigMapYAML("child", "1"),
				fmt.Sprintf(`metadata: {ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: %q}]}`, uid)))
			changed := func(propagation string) string {
				return AnnotatedYAML(MergedYAML(recreatable(1), selecting("b")), resourcesv1alpha1.DeletionPropagationOnInvalidUpdate, propagation)
			}

			b.Update(changed("Sideways")).WaitReason("ApplyFailed", "Sideways", "Orphan")
			Expect(live.UID()).To(Equal(uid))
			b.Update(changed("Orphan")).WaitApplied()
			Expect(live.UID()).NotTo(Equal(uid))
			Expect(child.Get().GetOwnerReferences()).To(BeEmpty())
		})

		It("recreates an immutable ConfigMap and Secret without any annotation", func() {
			frozen := func(value string) []string {
				return []string{ConfigMapYAML("a", value) + "immutable: true", FlowYAML("v1", "Secret", "a", "immutable: true\nstringData: {key: "+value+"}")}
			}
			Target.CreateObjects(ns, frozen("wrong")...)
			b := NewBundle(ns, "app", frozen("right")...).Reconcile().WaitApplied()
			Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("right"))
			b.Update(frozen("next")...).WaitApplied()
			Expect(Target.Object("Secret", ns, "a").Value()).To(Equal("bmV4dA=="))
		})
	})

	Describe("on deletion", func() {
		It("turns unhealthy while it is deleted", func() {
			b := NewBundle(ns, "app", HeldConfigMapYAML("held")).WaitHealthy()
			b.Delete()
			Eventually(b.Healthy).Should(HaveCondition("False", "DeletionPending"))
			Expect(b.Progressing()).To(HaveCondition("True", "DeletionPending"))
			b.WaitReason("DeletionPending", "held", "example.test/hold")
			Expect(b.Applied()).To(HaveCondition("Progressing", "DeletionPending"))

			Target.ConfigMap(ns, "held").Patch(`metadata: {finalizers: null}`)
			b.WaitGone()
		})

		It("spares kept and collectable objects in a prune and in a deletion", func() {
			spared := func(suffix string) []string {
				return []string{
					AnnotatedYAML(ConfigMapYAML("kept-"+suffix, "1"), resourcesv1alpha1.KeepObject, "true"),
					MergedYAML(ConfigMapYAML("collectable-"+suffix, "1"), `metadata: {labels: {`+resourcesv1alpha1.GarbageCollectable+`: "true"}}`),
				}
			}
			g := StartGraft(ns, "--garbage-collector-sync-period=1h")
			b := g.NewBundle(ns, "app", slices.Concat(spared("pruned"), spared("deleted"))...).WaitApplied()
			Expect(b.Update(spared("deleted")...).WaitApplied().Inventory()).To(HaveLen(2))
			b.Remove()
			for _, name := range []string{"kept-pruned", "collectable-pruned", "kept-deleted", "collectable-deleted"} {
				Expect(Target.ConfigMap(ns, name).Exists()).To(BeTrue(), name)
			}
		})

		It("prunes despite keepObjects, and collectable objects too while no collector runs", func() {
			collectable := MergedYAML(ConfigMapYAML("dropped", "1"), `metadata: {labels: {`+resourcesv1alpha1.GarbageCollectable+`: "true"}}`)
			b := DraftBundle(ns, "app", ConfigMapYAML("a", "1"), collectable).
				WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.KeepObjects = new(true) }).Create().WaitApplied()
			b.Update(ConfigMapYAML("a", "1")).WaitApplied().Remove()
			Expect(Target.ConfigMap(ns, "dropped").Exists()).To(BeFalse())
			Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("1"))
		})

		It("frees a stuck object once finalize-deletion-after has passed, and reports a value that is no duration", func() {
			g := StartGraft(ns)
			b := g.NewBundle(ns, "app", AnnotatedYAML(HeldConfigMapYAML("held"), resourcesv1alpha1.FinalizeDeletionAfter, "soon")).WaitApplied()
			live := Target.ConfigMap(ns, "held")
			b.Update().WaitReason("DeletionPending", "soon")

			live.Annotate(resourcesv1alpha1.FinalizeDeletionAfter, "1h")
			b.WaitReason("DeletionPending", "example.test/hold")
			Consistently(live.Exists).Should(BeTrue())
			live.Annotate(resourcesv1alpha1.FinalizeDeletionAfter, "2s")
			live.WaitGone()
			b.WaitApplied()
		})

		It("frees a stuck Namespace too", func() {
			stuck := UniqueName("stuck")
			b := NewBundle(ns, "app", AnnotatedYAML(FlowYAML("v1", "Namespace", stuck, `spec: {finalizers: [example.test/hold]}`),
				resourcesv1alpha1.FinalizeDeletionAfter, "1s")).WaitApplied()
			live := Target.Object("Namespace", "", stuck)
			Expect(live.Field("spec.finalizers")).To(ContainElement("example.test/hold"))
			b.Remove()
			Expect(live.Exists()).To(BeFalse())
		})

		DescribeTable("deletes a StatefulSet's claims",
			func(asked bool) {
				b := DraftBundle(ns, "app", MergedYAML(WorkloadOfKind("StatefulSet", "db"), ClaimTemplates)).
					WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.DeletePersistentVolumeClaims = &asked }).Create().WaitApplied()
				claim := func(name string) *Object {
					return Target.CreateObjects(ns, MergedYAML(FlowYAML("v1", "PersistentVolumeClaim", name, "spec: "+ClaimSpec), `metadata: {labels: {app: db}}`))
				}
				its, neighbours := claim("data-db-0"), claim("data-db-backup-0")
				b.Remove()
				Expect(its.Terminating() || !its.Exists()).To(Equal(asked))
				Expect(neighbours.Get().GetDeletionTimestamp()).To(BeNil())
			},
			Entry("when asked to", true),
			Entry("only then", false),
		)

		It("does not prune an object that an equivalent kind has replaced", func() {
			before, after := UniqueName("before")+".test", UniqueName("after")+".test"
			Target.CreateObjects(ns, WidgetCRDYAML(before), WidgetCRDYAML(after))
			b := DraftBundle(ns, "app", WidgetYAML(before, "moved"), WidgetYAML(before, "dropped")).WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) {
				spec.Equivalences = [][]metav1.GroupKind{{{Group: before, Kind: "Widget"}, {Group: after, Kind: "Widget"}}}
			}).Create().WaitApplied()

			b.Update(WidgetYAML(after, "moved")).WaitApplied()
			Expect(b.MR().Status.Resources).To(HaveExactElements(HaveField("APIVersion", after+"/v1")))
			Expect(Target.Object(before+"/v1/Widget", ns, "moved").Exists()).To(BeTrue())
			Expect(Target.Object(before+"/v1/Widget", ns, "dropped").Exists()).To(BeFalse())
		})
	})

	Describe("on classes", func() {
		It("leaves another class alone, and takes over only once the old finalizer is gone", func() {
			theirs := resourcesv1alpha1.Finalizer("theirs")
			b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).WithClass("theirs")
			b.Draft.Finalizers = []string{theirs}
			b.Create()
			NewBundle(ns, "later").WaitHealthy()
			Expect(b.MR().Status).To(BeZero())

			b.Patch(`spec: {class: ""}`)
			Consistently(Target.ConfigMap(ns, "a").Exists).Should(BeFalse())
			Expect(b.MR().Finalizers).To(ConsistOf(theirs))
			b.Patch(`metadata: {finalizers: null}`)
			b.WaitHealthy()
		})

		DescribeTable("hands over to another controller",
			func(keep, sameCluster bool) {
				next := Target
				if !sameCluster {
					next = Third()
					next.CreateNamespace(ns)
				}
				g := StartGraft(ns, "--target-kubeconfig="+next.Kubeconfig)
				b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).
					WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.KeepObjects = &keep }).Create().WaitHealthy()
				uid := Target.ConfigMap(ns, "a").UID()

				b.Patch(`spec: {class: ` + g.Class + `}`)
				Expect(b.WaitHealthy().MR().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager-" + g.Class))
				old := Target.ConfigMap(ns, "a")
				Expect(old.Exists() && old.UID() == uid).To(Equal(keep || sameCluster))
				Eventually(next.ConfigMap(ns, "a").Stamp).Should(Equal(b.Origin()))
			},
			Entry("after deleting the objects", false, false),
			Entry("or keeping them", true, false),
			Entry("which it always does if that serves the same cluster", false, true),
		)

		It("serves every class for *, and does not count a change of class as a move", func() {
			// In the shared source, the shared graft would take this controller's finalizer for its own.
			Third().CreateNamespace(ns)
			StartGraft(ns, "--kubeconfig="+Third().Kubeconfig, "--install-crds", "--resource-class=*")
			DraftBundle(ns, "plain", ConfigMapYAML("a", "1")).In(Third()).Create().WaitHealthy()
			b := DraftBundle(ns, "classy", ConfigMapYAML("b", "1")).In(Third()).WithClass("any").Create().WaitHealthy()
			uid := Target.ConfigMap(ns, "b").UID()

			b.Patch(`spec: {class: other}`)
			Expect(b.WaitHealthy().MR().Finalizers).To(ConsistOf("resources.gardener.cloud/gardener-resource-manager"))
			Expect(Target.ConfigMap(ns, "b").UID()).To(Equal(uid))
			b.Remove()
			Third().Bundle(ns, "plain").Remove()
		})
	})
})
