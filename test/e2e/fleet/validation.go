package fleet

import (
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/window"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("the API server, of gates,", func() {
	const revision = "revision: 0123456789abcdef"
	manifestOf := func(kind, spec string) string {
		return "{apiVersion: graft.dev/v1alpha1, kind: " + kind + ", metadata: {name: a, namespace: $NS}, spec: {" + spec + "}}"
	}
	deny := func(spec string) string { return manifestOf("ChangeWindow", "type: Deny, "+spec) }
	scheduled := func(schedule string) string { return deny("duration: 1h, schedule: " + strconv.Quote(schedule)) }
	daily := func(spec string) string { return deny("schedule: '0 0 * * *', " + spec) }
	approval := func(spec string) string { return manifestOf("Approval", spec) }
	rollout := func(spec string) string {
		return SetYAML("a", "targetSelector: {}, template: {spec: {secretRefs: []}}, rollout: {"+spec+"}")
	}
	create := func(manifest string) (map[string]any, error) {
		u := ParseManifests(JoinManifests(metav1.NamespaceDefault, manifest))[0]
		err := Source.Create(Ctx, u, client.DryRunAll)
		return u.Object, err
	}
	faultOf := func(manifest string) error {
		GinkgoHelper()
		var stored graftv1alpha1.ChangeWindow
		Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(Must(create(manifest)), &stored)).To(Succeed())
		return window.Read(&stored).Fault
	}

	It("accepts schedules as people type them, and graft reads each", func() {
		for _, schedule := range []string{
			"* * * * *", "0 22 * * mon-fri", "0 22 * * MON-FRI", "00 06 01 01 *", " 0  22 * * 1-5 ", "*/15 9-17 ? * Mon,Wed", "5/15 0-23/2 1,15 jan-mar,12 *",
			"0 0 * * 7", "0 0 * * 1-7", "0 0 * * 0-7", "0 0 * * 7/2", "0 0 * * sat-sun", "0 0 * * fri-mon", "0 22-6 * nov-feb *", "0 0 29 2 *", "59 23 31 12 6",
		} {
			Expect(faultOf(scheduled(schedule))).To(Succeed(), schedule)
		}
	})

	It("accepts zones, durations, times and selectors, and graft reads each", func() {
		for _, manifest := range []string{
			daily("duration: 1h30m, timeZone: Europe/Berlin"), daily("duration: 8760h, timeZone: UTC"), daily("duration: 90s, timeZone: Etc/GMT+5"),
			daily("duration: 1.5h, timeZone: America/Argentina/Buenos_Aires"), daily("duration: 1h, timeZone: America/Port-au-Prince"),
			deny("from: '2026-12-20T00:00:00Z'"), deny("until: '2026-12-20T00:00:00.5+05:30'"),
			deny("from: '2026-12-20T01:00:00+02:00', until: '2026-12-20T00:00:00Z'"),
			daily("duration: 1h, targetSelector: {matchLabels: {a: b}}, setSelector: {matchExpressions: [{key: a, operator: Exists}, {key: b, operator: In, values: [c]}]}"),
		} {
			Expect(faultOf(manifest)).To(Succeed(), manifest)
		}
	})

	It("leaves a day that never comes to graft", func() {
		Expect(faultOf(scheduled("0 0 30 feb *"))).To(MatchError(ContainSubstring("never comes")))
	})

	It("accepts a Set with every gate", func() {
		Expect(create(rollout("onFailure: Rollback, stages: [{name: a, approval: true, maxConcurrent: 2, maxConcurrentPercent: 100}]"))).To(HaveKey("spec"))
	})

	DescribeTable("refuses a schedule for one cause",
		func(schedule, cause string) {
			_, err := create(scheduled(schedule))
			Expect(err).To(MatchError(ContainSubstring(cause)))
			Expect(err).To(HaveField("ErrStatus.Details.Causes", HaveLen(1)))
		},
		Entry(nil, "", "five cron fields"),
		Entry(nil, "0 22 * *", "five cron fields"),
		Entry(nil, "0 0 22 * * *", "five cron fields"),
		Entry(nil, "@daily", "five cron fields"),
		Entry(nil, "0 9, 17 * * *", "five cron fields"),
		Entry(nil, "CRON_TZ=Europe/Berlin 0 22 * * *", "set timeZone"),
		Entry(nil, "60 * * * *", "the minute, its first field, takes 0-59"),
		Entry(nil, "*/0 * * * *", "/step above 0"),
		Entry(nil, "0, * * * *", "the minute"),
		Entry(nil, "0 24 * * *", "the hour, its second field, takes 0-23"),
		Entry(nil, "0 0 0 * *", "the day of the month, its third field, takes 1-31"),
		Entry(nil, "0 0 L * *", "the day of the month"),
		Entry(nil, "0 0 * 13 *", "the month, its fourth field, takes 1-12"),
		Entry(nil, "0 0 * * 8", "the day of the week, its fifth field, takes 0-7"),
		Entry(nil, "0 0 * * friday", "sun-sat"),
		Entry(nil, "0 0 * * fri#2", "the day of the week"),
	)

	DescribeTable("refuses",
		func(manifest, cause string) {
			_, err := create(manifest)
			Expect(err).To(MatchError(ContainSubstring(cause)))
		},
		Entry("a window without a type", manifestOf("ChangeWindow", "from: '2026-12-20T00:00:00Z'"), "spec.type: Required"),
		Entry("an unknown type", manifestOf("ChangeWindow", "type: deny, from: '2026-12-20T00:00:00Z'"), `"Deny", "Allow"`),
		Entry("a window without a time", deny("reason: a"), "set either"),
		Entry("a schedule with an end", daily("duration: 1h, until: '2026-12-20T00:00:00Z'"), "set either"),
		Entry("a schedule without a duration", daily("reason: a"), "go together"),
		Entry("a duration without a schedule", deny("from: '2026-12-20T00:00:00Z', duration: 1h"), "go together"),
		Entry("a zone without a schedule", deny("from: '2026-12-20T00:00:00Z', timeZone: UTC"), "their own offset"),
		Entry("an end at the start", deny("from: '2026-12-20T00:00:00Z', until: '2026-12-20T01:00:00+01:00'"), "until must be after from"),
		Entry("a date alone", deny("from: '2026-12-20'"), "spec.from"),
		Entry("a time without an offset", deny("until: '2026-12-20T00:00:00'"), "spec.until"),
		// These pass as a date-time, and one of them in store would keep graft from listing any window.
		Entry("a time in lower case", deny("from: '2026-12-20t00:00:00z'"), "spec.from"),
		Entry("an offset that graft could not read", deny("until: '2026-12-20T00:00:00+99:00'"), "spec.until"),
		Entry("a duration in days", daily("duration: 2d"), "in h, m or s"),
		Entry("a duration of zero", daily("duration: 0s"), "positive duration"),
		Entry("a negative duration", daily("duration: -1h"), "positive duration"),
		Entry("a duration that graft could not read", daily("duration: 9999999h"), "positive duration"),
		Entry("an unknown zone", daily("duration: 1h, timeZone: Europe/Berlim"), "name of a time zone"),
		Entry("an abbreviation for a zone", daily("duration: 1h, timeZone: CEST"), "name of a time zone"),
		Entry("an offset for a zone", daily("duration: 1h, timeZone: '+01:00'"), "name of a time zone"),
		Entry("the machine's zone", daily("duration: 1h, timeZone: Local"), "name of a time zone"),
		Entry("an unknown operator for Targets", daily("duration: 1h, targetSelector: {matchExpressions: [{key: a, operator: Is}]}"), "an operator is"),
		Entry("an operator without values for Sets", daily("duration: 1h, setSelector: {matchExpressions: [{key: a, operator: In}]}"), "an operator is"),
		Entry("an Approval without a spec", "{apiVersion: graft.dev/v1alpha1, kind: Approval, metadata: {name: a, namespace: $NS}}", "spec: Required"),
		Entry("an Approval without a Set", approval("set: '', stage: a, "+revision), "spec.set"),
		Entry("an Approval without a stage", approval("set: a, "+revision), "spec.stage: Required"),
		Entry("an Approval without a revision", approval("set: a, stage: a"), "spec.revision: Required"),
		Entry("an Approval of a revision's number", approval("set: a, stage: a, revision: '3'"), "not the revision's number"),
		Entry("an unknown onFailure", rollout("onFailure: rollback"), `"Halt", "Rollback"`),
		Entry("a share of zero", rollout("stages: [{name: a, maxConcurrentPercent: 0}]"), "greater than or equal to 1"),
		Entry("a share above the whole", rollout("stages: [{name: a, maxConcurrentPercent: 101}]"), "less than or equal to 100"),
	)

	It("lets an Approval's labels change, and nothing of its spec", func() {
		a := Source.CreateObjects(NewNamespace(), approval("set: a, stage: a, request: a, "+revision))
		a.Patch("{metadata: {labels: {a: b}}}")
		for _, change := range []string{"set: b", "stage: b", "revision: fedcba9876543210", "request: null", "ignoreWindows: true"} {
			Expect(Source.Patch(Ctx, a.Stub(), MergePatch("{spec: {"+change+"}}"))).To(MatchError(ContainSubstring("immutable")), change)
		}
	})
})
