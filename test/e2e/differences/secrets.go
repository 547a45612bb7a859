package differences

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// login has a secret value in each place that takes one. url is as Helm's b64enc leaves it.
var login = fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: "login-${graft.target}", namespace: $NS},
  stringData: {password: "${graft.secret.password}"}, data: {whole: "${graft.secret.password}", url: %s}}`, encoded("db://${graft.secret.password}@${graft.target}"))

const hook = `{apiVersion: v1, kind: Secret, metadata: {name: "hook-${graft.target}", namespace: $NS, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}},
  stringData: {password: "${graft.secret.password}"}}`

func (f *fleet) setPassword(t *FleetTarget, password string) {
	Source.PutSecret(f.NS, t.Key.Name+"-values", map[string][]byte{"password": []byte(password)})
	t.Patch("{spec: {secretValuesRef: {name: " + t.Key.Name + "-values}}}")
}

func (f *fleet) login(t *FleetTarget) *Object {
	return Target.Object("Secret", f.NS, "login-"+t.Key.Name)
}

func holds(t *FleetTarget, password string) OmegaMatcher {
	return Equal(map[string]any{"password": encoded(password), "whole": encoded(password), "url": encoded("db://" + password + "@" + t.Key.Name)})
}

// formsOf returns a marker as it is, in hex, and as it shows in base64 at any offset.
func formsOf(marker string) []string {
	forms := []string{marker, hex.EncodeToString([]byte(marker))}
	for offset := range 3 {
		forms = append(forms, encoded(marker[offset:][:(len(marker)-offset)/3*3]))
	}
	return forms
}

// everythingButSecretData returns all that graft has written anywhere, but for the data of Secrets.
func (f *fleet) everythingButSecretData() map[string]string {
	texts := map[string]string{"log": string(Must(os.ReadFile(Shared.Log))), "metrics": HTTPGet(Shared.MetricsURL + "/metrics")}
	for name, cluster := range map[string]*Cluster{"source": Source, "target": Target} {
		texts[name+"'s Secrets"] = cluster.Kubectl("get", "secrets", "-n", f.NS, "--show-managed-fields", "-o", "jsonpath={.items[*].metadata}").OK()
		texts[name+"'s objects"] = cluster.Kubectl("get", "events,configmaps", "-n", f.NS, "--show-managed-fields", "-o", "json").OK()
	}
	texts["graft's kinds"] = Source.Kubectl("get", "managedresources,managedresourcesets,targets,journalentries", "-n", f.NS, "--show-managed-fields", "-o", "json").OK()
	return texts
}

var _ = Describe("a Target's secret values", func() {
	It("roll out in stages, and survive a lost Secret", func() {
		f := newFleet()
		f.setPassword(f.canary, "c1")
		Expect(f.Pipe("apply web --selector= --stage stage=canary", login).Exits(0).Stderr).To(ContainAll("Target prod will fail", "secretValuesRef"))
		Eventually(f.login(f.canary).FieldAt("data")).Should(holds(f.canary, "c1"))
		f.set.Child(f.prod).WaitReason("DecodingFailed", "${graft.secret.password} has no value")
		f.setPassword(f.prod, "p1")
		f.set.WaitReason("RolledOut")
		other := Source.AddSet(f.NS, "other", "1", "")
		other.WaitReason("RolledOut")
		Expect(other.Child(f.prod).Annotations()).NotTo(HaveKey(graftv1alpha1.SecretValues), "a Set that uses none gets none")

		By("starting nothing for an edit of the Secret's metadata")
		before := f.set.Child(f.prod).Annotations()
		Source.Object("Secret", f.NS, "prod-values").Annotate("refreshed", "now")
		f.set.WaitReason("RolledOut")
		Expect(f.set.Child(f.prod).Annotations()).To(Equal(before))
		f.Look("plan", "web").Exits(0)

		By("repairing prod to its old value while the canary soaks")
		f.soak("1h")
		f.setPassword(f.canary, "c2")
		f.setPassword(f.prod, "p2")
		f.set.WaitReason("Soaking")
		Expect(f.login(f.canary).Field("data")).To(holds(f.canary, "c2"))
		f.login(f.prod).PatchAs("kubectl-edit", "{stringData: {password: drift}}")
		Eventually(f.login(f.prod).FieldAt("data")).Should(holds(f.prod, "p1"))
		f.login(f.prod).Delete()
		Eventually(f.login(f.prod).FieldAt("data")).Should(holds(f.prod, "p1"))
		Expect(f.Look("plan", "web").Exits(1).Stdout).To(And(ContainAll("login-prod", "password: '*** (after)'"), Not(ContainSubstring("login-canary"))))
		Expect(f.Run("backup").OK()).To(ContainAll("password: "+encoded("p1"), "password: "+encoded("p2"), "name: prod-values"))
		f.soak("0s")
		f.Run("rollout", "status", "web").OK()
		Expect(f.login(f.prod).Field("data")).To(holds(f.prod, "p2"))
		Eventually(f.set.Owned("Secret")).Should(HaveLen(3), "the bundle, and one copy for each Target")

		By("keeping the values when their Secret goes")
		Source.Object("Secret", f.NS, "prod-values").Delete()
		f.set.WaitReason("Degraded", "Target prod", "prod-values was not found")
		f.login(f.prod).Delete()
		Eventually(f.login(f.prod).FieldAt("data")).Should(holds(f.prod, "p2"))
		other.WaitReason("RolledOut")
		f.setPassword(f.prod, "p2")
		f.set.WaitReason("RolledOut")
	})

	It("run a cluster's hooks when a value that it uses changes, as does a patch", func() {
		f := newFleet()
		f.setPassword(f.canary, "c1")
		f.setPassword(f.prod, "p1")
		f.Pipe(applySet+" --annotation graft.dev/hooks=run", login, hook).OK()
		// The hook is deleted and created again for each run.
		runs := func() (counts []int) {
			f.set.WaitReason("RolledOut")
			for _, name := range []string{"hook-canary", "hook-prod"} {
				counts = append(counts, len(slices.DeleteFunc(Target.WritesBy(f.NS, f.NS), func(r controlplane.Request) bool { return r.Name != name || r.Code != http.StatusCreated })))
			}
			return counts
		}
		Eventually(runs).Should(Equal([]int{1, 1}))
		f.setPassword(f.prod, "p2")
		Eventually(runs).Should(Equal([]int{1, 2}))
		Source.Object("Secret", f.NS, "canary-values").Patch("{stringData: {unused: a}}")
		Expect(runs()).To(Equal([]int{1, 2}))
		f.set.Patch(`{spec: {patches: [{targetSelector: {matchLabels: {stage: canary}}, object: {name: login-canary}, merge: {stringData: {user: a}}}]}}`)
		Eventually(runs).Should(Equal([]int{2, 2}))
	})

	It("show nowhere but in the data of Secrets", func() {
		f, marker := newFleet(), strings.ReplaceAll(UniqueName("MARKER")+UniqueName(""), "-", "")
		var output strings.Builder
		record := func(o Outcome) Outcome { output.WriteString(o.Stdout + o.Stderr); return o }
		look := func() {
			for _, line := range []string{"plan web", "plan --all -o json", "status web", "status web -o json", "trace secret/login-canary", "audit"} {
				record(f.Look(strings.Fields(line)...))
			}
			for _, line := range []string{"show web", "show web --target canary", "history", "rollout history web --revision 1", "status"} {
				record(f.Run(strings.Fields(line)...))
			}
		}
		f.setPassword(f.canary, marker+"1")
		f.setPassword(f.prod, marker+"1")
		frozen := strings.Replace(login, "stringData:", "immutable: true, stringData:", 1)
		record(f.Pipe(applySet+" --annotation graft.dev/hooks=run", frozen, hook)).OK()

		By("a change that recreates the Secret")
		f.set.Patch("{spec: {rollout: {paused: true}}}")
		f.setPassword(f.canary, marker+"2")
		Expect(record(f.Look("plan", "web")).Exits(1).Stdout).To(ContainSubstring("login-canary"))
		f.set.Patch("{spec: {rollout: {paused: false}}}")
		f.set.WaitReason("RolledOut")
		Expect(f.login(f.canary).Field("data")).To(holds(f.canary, marker+"2"))

		By("a server that quotes the value in its refusal")
		policy := UniqueName("quote")
		for _, manifest := range []string{
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: ` + policy + `}, spec: {
			  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]},
			  validations: [{expression: "!has(object.data.quoted)", reason: Forbidden, messageExpression: "'no ' + object.data.quoted"}]}}`,
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: ` + policy + `}, spec: {policyName: ` + policy + `,
			  validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}`,
		} {
			DeferCleanup(Target.CreateObjects(f.NS, manifest).Delete)
			DeferCleanup(Source.CreateObjects(f.NS, manifest).Delete)
		}
		for _, cluster := range []*Cluster{Source, Target} {
			Eventually(func() string {
				return cluster.Kubectl("create", "secret", "generic", "probe", "-n", f.NS, "--from-literal=quoted="+marker, "--dry-run=server").Stderr
			}).Should(ContainSubstring(encoded(marker)))
		}
		record(f.Pipe("apply web", frozen, hook, `{apiVersion: v1, kind: Secret, metadata: {name: "refused-${graft.target}", namespace: $NS}, stringData: {quoted: "${graft.secret.password}"}}`)).OK()
		f.set.Child(f.canary).WaitReason("ApplyFailed", "refused-canary", "withheld")
		Source.Object("Secret", f.NS, "prod-values").Patch("{stringData: {quoted: " + marker + "}}")
		Eventually(func() []graftv1alpha1.Failure { return f.set.Typed().Status.Failures }).Should(ContainElement(HaveField("Message", ContainSubstring("cannot copy Secret prod-values"))))
		look()

		By("a placeholder in another place")
		Expect(record(f.Pipe("apply web", frozen, ConfigMapYAML("flags", "${graft.secret.password}"))).Exits(1).Stderr).To(ContainAll("<stdin>:", "ConfigMap "+f.NS+"/flags has"))

		texts := f.everythingButSecretData()
		texts["commands"] = output.String()
		Expect(texts["graft's kinds"]).To(ContainAll(`"kind": "JournalEntry"`, graftv1alpha1.Applied))
		for place, text := range texts {
			for _, form := range formsOf(marker) {
				Expect(strings.Contains(text, form)).To(BeFalse(), "%s is in the %s", form, place)
			}
		}
	})
})
