package helm

import (
	"encoding/base64"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

// planned tells the hooks of a plan in the words of a story.
func planned(o Outcome, namespace string) (lines []string) {
	GinkgoHelper()
	type change struct{ Action, Kind, Name string }
	for _, c := range DecodeJSON[struct{ Plans []struct{ Changes []change } }](o).Plans[0].Changes {
		if verb := map[string]string{"run": "create", "clean-up": "delete"}[c.Action]; verb != "" {
			lines = append(lines, verb+" "+strings.ToLower(c.Kind)+"s/"+strings.TrimPrefix(c.Name, namespace+"-"))
		}
	}
	return lines
}

func hookWrites(story []string) []string {
	return slices.DeleteFunc(slices.Clone(story), func(line string) bool { return isOrdinary(line) || strings.HasPrefix(line, "end of") })
}

// The specs are in order only to share a cluster.
var _ = Describe("a chart with hooks", Ordered, ContinueOnFailure, Label("cli"), func() {
	var s stage
	BeforeAll(func() { s = newStage() })
	injected := func(r *release) {
		GinkgoHelper()
		Expect(r.webhook().Field("webhooks.0.clientConfig.caBundle")).To(Equal(base64.StdEncoding.EncodeToString([]byte(certificate))))
	}

	It("is installed, upgraded and removed in the order in which Helm does that", func() {
		theirs, ours := s.newRelease(), s.newRelease().withGraft()
		done := theirs.helmMeanwhile("install shop " + chart + " --create-namespace --wait")
		plan := planned(ours.pipe("", "plan shop --create-namespace -o json").Exits(1), ours.namespace)
		Expect(ours.pipe("", "apply shop --create-namespace --create-only Secret/db --wait").Exits(0).Stderr).To(ContainSubstring("gets graft.dev/hooks=run"))
		done()
		story := ours.story(graftUser)
		Expect(story).To(Equal(theirs.story(helmUser)))
		Expect(story).To(ContainElements("end of admission-create", "create deployments/web", "end of admission-patch", "end of migrate"))
		Expect(hookWrites(story)).To(Equal(plan))
		injected(ours.release)
		password := passwordOf(ours.object("Secret", "db"))

		By("a new render of the same values is no change, whatever it generates")
		theirs.object("Job", "migrate").WaitGone()
		ours.object("Job", "migrate").WaitGone()
		Expect(ours.pipe("", "apply shop --wait").OK()).To(ContainSubstring("unchanged"))
		ours.pipe("", "plan shop").OK()
		Expect(ours.graft("status shop", "").OK()).To(And(ContainAll("shop: Ready", "/migrate: Ready: post-install hook"), Not(ContainSubstring("Missing"))))
		Expect(ours.story(graftUser)).To(BeEmpty())

		By("upgrading")
		done = theirs.helmMeanwhile("upgrade shop " + chart + " --set version=2 --wait")
		ours.pipe("--set version=2", "apply shop --wait").OK()
		done()
		story = ours.story(graftUser)
		Expect(story).To(Equal(theirs.story(helmUser)))
		Expect(story).To(ContainElements("end of migrate", "update deployments/web", "delete configmaps/settings-1", "end of admission-patch"))
		Expect(passwordOf(ours.object("Secret", "db"))).To(Equal(password))
		injected(ours.release)

		By("removing")
		theirs.object("Job", "migrate").WaitGone()
		ours.object("Job", "migrate").WaitGone()
		done = theirs.helmMeanwhile("uninstall shop --wait")
		Expect(ours.graft("delete shop --yes", "").OK()).To(MatchRegexp(`(?s)pre-delete hooks.*run Job \S+/drain.*DELETE Deployment`))
		done()
		story = ours.story(graftUser)
		const leftByHelm = "delete serviceaccounts/migrator"
		Expect(story).To(ContainElements("end of drain", "delete deployments/web", leftByHelm))
		Expect(sortedRuns(slices.DeleteFunc(story, func(line string) bool { return line == leftByHelm }))).To(Equal(theirs.story(helmUser)))
		Expect(s.Object("Namespace", "", ours.namespace).Get().GetDeletionTimestamp()).To(BeNil())
	})

	It("is adopted from Helm with no pod restarted and no password changed, and survives a failed hook", func() {
		u := s.newRelease().withGraft()
		u.helm("install shop " + chart + " --create-namespace --wait").OK()
		u.object("Job", "migrate").WaitGone()
		secret, web := u.object("Secret", "db"), u.object("Deployment", "web")
		pods, password, template := u.webPods(), passwordOf(secret), web.Field("spec.template")
		Expect(pods).To(HaveLen(1))
		intact := ExpectIntact(secret, web, u.object("Service", "web"), u.webhook())
		undisturbed := func() {
			GinkgoHelper()
			intact()
			Expect(web.Field("spec.template")).To(Equal(template))
			Expect(u.webPods()).To(Equal(pods))
			Expect(passwordOf(secret)).To(Equal(password))
			injected(u.release)
		}

		plan := u.pipe("", "plan shop").Exits(1)
		Expect(plan.Stdout).To(MatchRegexp(`(?s)pre-upgrade hooks.*run Job \S+/migrate.*wave 0.*adopt Deployment.*post-upgrade hooks.*run Job \S+/admission-patch`))
		Expect(plan.Stderr).To(ContainSubstring("/db gets a new value for password"))
		Expect(plan.Stdout + plan.Stderr).NotTo(ContainSubstring(base64.StdEncoding.EncodeToString([]byte(password))))

		// With a server to ask, lookup finds the password. So the bundle has it too, should the Secret be lost.
		u.pipe("--dry-run=server --is-upgrade", "apply shop --create-namespace --create-only Secret/db --wait").OK()
		Expect(web.Stamp()).To(Equal(Source.Bundle(u.source, "shop").Origin()))
		undisturbed()

		By("forgetting the release")
		s.Kubectl("delete", "secret", "-n", u.namespace, "-l", "owner=helm,name=shop").OK()
		Expect(u.helm("list -q").OK()).To(BeEmpty())
		Expect(u.helm("uninstall shop").Exits(1).Stderr).To(ContainSubstring("not found"))
		undisturbed()

		By("failing a migration")
		cause := MatchRegexp(`(?s)pre-upgrade hook.*migrate-\w+: container main exited with code 3`)
		Expect(u.pipe("--set version=2,migration=fail", "apply shop --wait").Exits(1).Stderr).To(cause)
		Expect(u.graft("status shop", "").OK()).To(And(ContainAll("shop: Failed", "/migrate: Failed", "/settings-2: Pending", "/web: Ready"), cause))
		Expect(u.graft("plan shop", "").Exits(1).Stdout).To(ContainAll("has failed", "gardener.cloud/operation=reconcile"))
		Expect(u.graft("audit --class "+u.class, "").Exits(0).Stdout).NotTo(ContainSubstring("Missing"))
		undisturbed()
		secret.Delete()
		Expect(passwordOf(secret.WaitExists())).To(Equal(password))
	})
})
