package apply

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
)

func (f *fixture) remarks() (lines []string) {
	for _, entry := range f.stored() {
		lines = append(lines, entry.Remarks()...)
	}
	return lines
}

// defineWidget returns the manifest of a Widget for each spec.
func (f *fixture) defineWidget(specSchema string) func(spec string, annotations ...string) string {
	define(widgetDefinition(f.ns+".test", specSchema))
	return func(spec string, annotations ...string) string {
		return manifest(f.ns+".test/v1", "Widget", "a", "spec: {"+spec+"}", annotations...)
	}
}

func job(fields, podLabels string) string {
	return manifest("batch/v1", "Job", "once", "spec: {template: {metadata: {labels: {"+podLabels+"}}, spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}, "+fields+"}")
}

var _ = Describe("an edit that an update leaves out", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })
	account := func(fields string) string { return manifest("v1", "ServiceAccount", "a", fields) }
	db := statefulSet([]string{"data"})
	restarted := func(at string) string {
		return strings.Replace(db, "template: {metadata: {", "template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: "+at+"}, ", 1)
	}

	DescribeTable("is named by a dry run, and after a restart, until it is taken back",
		func(before, after, field string) {
			f.apply(before)
			Expect(f.remarks()).To(BeEmpty())
			f.dryRun = true
			Expect(f.apply(after).Inventory).To(ConsistOf(HaveField("KeptFields", field)))
			f.dryRun = false
			f.apply(after)
			f.apply(after)
			Expect(f.writes()).To(BeEmpty())
			Expect(f.remarks()).To(ConsistOf(ContainSubstring("not the manifest's, in " + field + ";")))
			f.apply(before)
			Expect(f.remarks()).To(BeEmpty())
		},
		Entry("a Service stops being headless", service("clusterIP: None"), service(""), "spec.clusterIP"),
		Entry("a cluster IP", service(""), service("clusterIP: 127.96.0.1"), "spec.clusterIP"),
		Entry("a load balancer's IP is removed", service("type: LoadBalancer, loadBalancerIP: 127.0.0.9"), service("type: LoadBalancer"), "spec.loadBalancerIP"),
		Entry("a claim template's size", db, strings.Replace(db, "1Gi", "2Gi", 1), "spec.volumeClaimTemplates"),
		Entry("a claim template is removed", db, statefulSet(nil), "spec.volumeClaimTemplates"),
		Entry("a pull secret is added", account(""), account("imagePullSecrets: [{name: a}]"), "imagePullSecrets"),
		Entry("a pull secret is removed", account("imagePullSecrets: [{name: a}]"), account(""), "imagePullSecrets"),
		Entry("an account's secrets", account("secrets: [{name: a}]"), account("secrets: [{name: b}]"), "secrets"),
		Entry("a finalizer", configMap("a"), strings.Replace(configMap("a"), "metadata: {", "metadata: {finalizers: [example.test/a], ", 1), "metadata.finalizers"),
		Entry("a restart", restarted("then"), restarted("now"), "spec.template.metadata.annotations.kubectl.kubernetes.io/restartedAt"),
		Entry("a Job's label is removed", job("", "a: b"), job("", ""), "spec.template.metadata.labels"),
	)

	It("is not what a controller added, or the server rewrote", func() {
		f.mr.Spec.InjectLabels = map[string]string{"team": "a"}
		f.apply(account(""), statefulSet([]string{"data"}, mayRecreate))
		f.patch(account(""), "imagePullSecrets: [{name: added}]", "registry-operator")
		f.mr.Spec.InjectLabels["team"] = "b"
		Expect(verbs(f.apply(account(""), strings.Replace(statefulSet([]string{"data"}, mayRecreate), "1Gi", "1024Mi", 1)))).To(ConsistOf("update a", "update db"))
		Expect(f.remarks()).To(BeEmpty())
	})

	It("leads to no delete when the inventory was lost, as in a restore", func() {
		f.apply(service("clusterIP: None"))
		f.apply(service(""))
		f.patch(service(""), "metadata: {annotations: {"+mayRecreate+"}}")
		f.mr.Status.Resources = nil
		f.apply(service(""))
		Expect(f.writes()).NotTo(ContainElement(HavePrefix("delete")))
		Expect(f.remarks()).To(ConsistOf(ContainSubstring("spec.clusterIP")))
	})

	It("leads to no delete in a repair", func() {
		f.apply(service("clusterIP: None"))
		f.apply(service(""))
		f.patch(service(""), "metadata: {annotations: {"+mayRecreate+"}}")
		f.options.Force = true
		f.apply(service(""))
		Expect(f.writes()).NotTo(ContainElement(HavePrefix("delete")))
	})
})

var _ = Describe("an object with delete-on-invalid-update", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })
	expectRecreated := func(before, after string) {
		GinkgoHelper()
		f.apply(before)
		uid := f.live(before).GetUID()
		Expect(f.converge(after).Results).To(ConsistOf(And(HaveField("Verb", BeEquivalentTo("recreate")), HaveField("Err", Succeed()))))
		Expect(f.writes()).To(ContainElement(HavePrefix("delete")))
		if live := f.live(after); live != nil {
			Expect(live.GetUID()).NotTo(Equal(uid))
		}
		Expect(f.remarks()).To(BeEmpty())
	}
	expectStays := func(before, after, cause string) {
		GinkgoHelper()
		f.apply(before)
		Expect(f.converge(after).Results).To(ConsistOf(And(HaveField("Cause", status.Refused), HaveField("Err", MatchError(ContainSubstring(cause))))))
		Expect(f.writes()).NotTo(ContainElement(HavePrefix("delete")))
	}
	db := statefulSet([]string{"data"}, mayRecreate)
	ownsClaims := strings.Replace(db, "spec: {", "spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, ", 1)

	DescribeTable("is recreated", expectRecreated,
		Entry("when a Service becomes headless", service("", mayRecreate), service("clusterIP: None", mayRecreate)),
		Entry("also from a node port", service("type: NodePort", mayRecreate), service("clusterIP: None", mayRecreate)),
		Entry("when it stops being headless", service("clusterIP: None", mayRecreate), service("", mayRecreate)),
		Entry("when a claim template is added", db, statefulSet([]string{"data", "logs"}, mayRecreate)),
		Entry("when one grows", db, strings.Replace(db, "1Gi", "2Gi", 1)),
	)

	It("stays if the pass may no longer write", func() {
		f.apply(db)
		outdated := errors.New("outdated")
		f.options.BeforeWrite = func() error { return outdated }
		Expect(f.converge(statefulSet([]string{"data", "logs"}, mayRecreate)).Results).To(ConsistOf(HaveField("Err", MatchError(outdated))))
		Expect(f.writes()).NotTo(ContainElement(HavePrefix("delete")))
	})

	DescribeTable("stays", expectStays,
		Entry("if its manifest is invalid by itself", service("", mayRecreate), service("type: Wrong", mayRecreate), "spec.type"),
		Entry("also with a new claim template", db, strings.Replace(statefulSet([]string{"data", "logs"}, mayRecreate), "spec: {", "spec: {replicas: -1, ", 1), "spec.replicas"),
		// Kubernetes 1.31 takes a mount without a volume, so it needs the other service name to refuse the update.
		Entry("if Kubernetes would delete its claims", ownsClaims,
			strings.Replace(statefulSet([]string{"data", "logs"}, mayRecreate), "spec: {", "spec: {serviceName: other, ", 1), "=Orphan"),
	)

	It("stays and names a grown claim template if Kubernetes would delete its claims", func() {
		f.apply(ownsClaims)
		f.apply(strings.Replace(ownsClaims, "1Gi", "2Gi", 1))
		Expect(f.writes()).NotTo(ContainElement(HavePrefix("delete")))
		Expect(f.remarks()).To(ContainElement(ContainSubstring("spec.volumeClaimTemplates")))
	})

	It("is recreated for a rule with its own message, but not for one that a new object breaks too", func() {
		widget := f.defineWidget(`properties: {size: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf, message: pick once}, {rule: self < 9, message: too big}]}}`)
		expectStays(widget("size: 1", mayRecreate), widget("size: 9", mayRecreate), "too big")
		expectRecreated(widget("size: 1", mayRecreate), widget("size: 2", mayRecreate))
	})

	DescribeTable("under a quota",
		func(used int, fits bool) {
			f.apply(frozen("a", "old"))
			quota := manifest("v1", "ResourceQuota", "q", "spec: {hard: {configmaps: '1'}}")
			f.create(quota)
			patch := fmt.Sprintf(`{"status": {"hard": {"configmaps": "1"}, "used": {"configmaps": "%d"}}}`, used)
			Expect(admin.Status().Patch(ctx, f.parse(quota), client.RawPatch(types.MergePatchType, []byte(patch)))).To(Succeed())
			eventually(func() error { return admin.Create(ctx, f.parse(configMap("probe")), client.DryRunAll) }).Should(MatchError(ContainSubstring("exceeded quota")))
			if fits {
				expectRecreated(frozen("a", "old"), frozen("a", "new"))
			} else {
				expectStays(frozen("a", "old"), frozen("a", "new"), "exceeded quota")
			}
		},
		Entry("that is full is recreated", 1, true),
		Entry("that would refuse its replacement stays", 2, false),
	)
})

var _ = Describe("a custom object", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })

	It("gets a field once its definition has it, and no write before", func() {
		widget := f.defineWidget("properties: {size: {type: integer}}")("size: 1, colour: red")
		f.apply(widget)
		f.apply(widget)
		Expect(f.writes()).To(BeEmpty())
		Expect(f.remarks()).To(ConsistOf(HaveSuffix("spec.colour")))

		f.defineWidget("properties: {size: {type: integer}, colour: {type: string}}")
		eventually(func() []Result { return f.converge(widget).Results }).Should(ConsistOf(And(HaveField("Err", Succeed()), HaveField("Repaired", false))))
		Expect(content.Get(f.live(widget).Object, "spec", "colour")).To(Equal("red"))
		Expect(f.remarks()).To(BeEmpty())
	})

	DescribeTable("gets labels in its template only where they can go",
		func(template string, labelled bool) {
			f.policy("unknown-fields", "reject")
			widget := f.defineWidget("properties: {template: {type: object, " + template + "}}")
			f.apply(widget("template: {text: a}"))
			f.apply(widget("template: {text: b}"))
			Expect(f.remarks()).To(BeEmpty())
			Expect(content.Get(f.live(widget("")).Object, "spec", "template", "metadata", "labels") != nil).To(Equal(labelled))
		},
		Entry("not without metadata", "properties: {text: {type: string}}", false),
		Entry("not with metadata but no labels", "properties: {text: {type: string}, metadata: {type: object, properties: {name: {type: string}}}}", false),
		Entry("not in a map of strings", "additionalProperties: {type: string}", false),
		Entry("wherever anything can", "x-kubernetes-preserve-unknown-fields: true", true),
	)

	It("is no longer blamed for them after an upgrade, without a write", func() {
		widget := f.defineWidget("properties: {template: {type: object, properties: {text: {type: string}}}}")("template: {text: a}, extra: 1")
		entries, id := f.apply(widget).Inventory, inventory.IDOf(f.parse(widget))
		entry := entries[id]
		Expect(entry.UnknownFields).To(Equal("spec.extra"))
		entry.UnknownFields = "spec.extra,spec.template.metadata"
		f.store(inventory.Inventory{id: entry})
		Expect(f.apply(widget).Inventory[id].UnknownFields).To(Equal("spec.extra"))
		Expect(f.writes()).To(BeEmpty())
	})
})

var _ = Describe("a dropped object", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })
	forbid := failing("configmaps", http.StatusForbidden)

	It("is forgotten if graft was never allowed to create or read it", func() {
		f.intercept(forbid)
		f.converge(configMap("a"))
		f.converge(configMap("a", "note: new"))
		Expect(verbs(f.apply())).To(ConsistOf("forget a"))
	})

	It("is not, if the right came in between and a crash followed", func() {
		f.intercept(forbid)
		f.converge(configMap("a"))
		f.intercept(nil)
		f.converge(configMap("a"))
		Expect(f.writes()).To(BeEmpty())
		f.losesOutcome = true
		f.apply(configMap("a"))
		f.losesOutcome = false
		f.intercept(forbid)
		f.converge(configMap("a"))
		Expect(f.converge().Cause()).To(Equal(status.Forbidden))
	})

	DescribeTable("that may exist and cannot be read has a way out",
		func(stuck func() Outcome, named string, take func() Outcome) {
			f.store(f.prepare(configMap("a")).Recorded)
			f.intercept(forbid)
			Expect(stuck().Results).To(ConsistOf(HaveField("Err", MatchError(ContainSubstring(named)))))
			Expect(take().Complete()).To(BeTrue())
			Expect(f.stored()).To(BeEmpty())
		},
		Entry("in the bundle", func() Outcome { return f.converge() }, "mode=Ignore", func() Outcome { return f.converge(configMap("a", modeIgnore)) }),
		Entry("on deletion", func() Outcome { return f.remove() }, "keepObjects", func() Outcome {
			f.mr.Spec.KeepObjects = new(true)
			return f.remove()
		}),
	)

	It("is released if it is a Namespace that cannot be deleted", func() {
		public := manifest("v1", "Namespace", "kube-public", "")
		f.apply(public)
		Expect(verbs(f.apply())).To(ConsistOf("release kube-public"))
		Expect(f.live(public).GetAnnotations()).To(BeEmpty())
	})

	It("is left to the garbage collector in a form that it collects", func() {
		f.settings.GarbageCollector = true
		f.apply(labelled(configMap("a"), collectable+": 'True'"))
		Expect(verbs(f.apply())).To(ConsistOf("forget a"))
		Expect(f.live(configMap("a")).GetLabels()).To(HaveKeyWithValue(collectable, "true"))
	})

	It("is pruned where the garbage collector does not look", func() {
		f.settings.GarbageCollector, f.settings.CollectorNamespaces = true, []string{"elsewhere"}
		f.apply(labelled(configMap("a"), collectable+": 'true'"))
		Expect(verbs(f.apply())).To(ConsistOf("delete a"))
	})
})

var _ = Describe("a Job that goes while nobody watches", func() {
	var f *fixture
	expiring := job("ttlSecondsAfterFinished: 0", "")
	event := func(name, reason, uid string) string {
		return manifest("v1", "Event", name, "reason: "+reason+", type: Normal, involvedObject: {kind: Job, name: once, namespace: $NS, uid: '"+uid+"'}")
	}
	vanish := func(manifest string) {
		f = newFixture()
		f.apply(manifest)
		Expect(admin.Delete(ctx, f.parse(manifest), client.PropagationPolicy("Background"))).To(Succeed())
	}

	It("is created again if it has no time to live", func() {
		vanish(job("", ""))
		Expect(verbs(f.apply(job("", "")))).To(ConsistOf("create once"))
	})

	It("otherwise runs again only with a new manifest", func() {
		vanish(expiring)
		Expect(verbs(f.apply(expiring))).To(BeEmpty())
		Expect(f.remarks()).To(ConsistOf(ContainSubstring("how it ended is not known")))
		Expect(verbs(f.apply(job("ttlSecondsAfterFinished: 0", "run: two")))).To(ConsistOf("create once"))
		Expect(f.remarks()).To(BeEmpty())
	})

	It("counts as failed if an Event says so", func() {
		vanish(expiring)
		f.create(event("once.1", "BackoffLimitExceeded", "a"))
		Expect(f.apply(expiring).Inventory).To(ConsistOf(HaveField("State", inventory.Failed)))
	})

	DescribeTable("whose Events cannot be listed",
		func(code int, want inventory.State) {
			vanish(expiring)
			f.create(event("once.1", "BackoffLimitExceeded", "a"))
			f.intercept(failing("events", code))
			Expect(f.converge(expiring).Complete()).To(Equal(want == inventory.Complete))
			Expect(f.writes()).To(BeEmpty())
			f.intercept(nil)
			Expect(f.apply(expiring).Inventory).To(ConsistOf(HaveField("State", want)))
		},
		Entry("is judged once they can", http.StatusInternalServerError, inventory.Failed),
		Entry("counts as one without any, if graft lacks the right", http.StatusForbidden, inventory.Complete),
	)

	Describe("after a crash that came before its creation was stored", func() {
		BeforeEach(func() {
			f = newFixture()
			f.create(event("once.1", "Completed", "a"))
			f.losesOutcome = true
			f.apply(expiring)
			f.losesOutcome = false
			Expect(admin.Delete(ctx, f.parse(expiring), client.PropagationPolicy("Background"))).To(Succeed())
		})

		It("does not run again if an Event tells of its run", func() {
			f.create(event("once.2", "Completed", "b"))
			Expect(verbs(f.apply(expiring))).To(BeEmpty())
			Expect(f.stored()).To(ConsistOf(And(HaveField("State", inventory.Complete), HaveField("EarlierRuns", ""))))
			Expect(verbs(f.apply(expiring))).To(BeEmpty())
			Expect(verbs(f.apply(job("ttlSecondsAfterFinished: 0", "run: two")))).To(ConsistOf("create once"))
		})

		It("nor if that Event can be listed only at the second try", func() {
			f.create(event("once.2", "Completed", "b"))
			f.intercept(failing("events", http.StatusInternalServerError))
			Expect(f.converge(expiring).Complete()).To(BeFalse())
			f.intercept(nil)
			Expect(verbs(f.apply(expiring))).To(BeEmpty())
		})

		It("is not taken for an earlier Job of its name", func() {
			Expect(verbs(f.apply(expiring))).To(ConsistOf("create once"))
		})
	})

	It("is not taken for a namesake that ran while its change waited", func() {
		f = newFixture()
		f.options.RepairOnly = true
		f.converge(expiring)
		f.create(event("once.1", "Completed", "by-hand"))
		f.options.RepairOnly = false
		Expect(verbs(f.apply(expiring))).To(ConsistOf("create once"))
	})

	It("is not taken for its predecessor, whose Events came after a crash", func() {
		f = newFixture()
		f.apply(expiring)
		next, predecessor := job("ttlSecondsAfterFinished: 0", "run: two"), f.live(expiring)
		f.options.RepairOnly, f.losesOutcome = true, true
		f.converge(next)
		f.create(event("once.1", "Completed", string(predecessor.GetUID())))
		Expect(admin.Delete(ctx, predecessor, client.PropagationPolicy("Background"))).To(Succeed())
		f.options.RepairOnly = false
		Expect(verbs(f.apply(next))).To(ConsistOf("create once"))
	})
})
