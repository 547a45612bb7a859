package window

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func TestWindow(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "window")
}

// at reads a time in UTC to the minute. The empty one is zero.
func at(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	t, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return t
}

func read(name, spec string) *Window {
	stored := &graftv1alpha1.ChangeWindow{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: name}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &stored.Spec); err != nil {
		panic(err)
	}
	return Read(stored)
}

func recurring(kind, schedule, duration, zone string) *Window {
	return read(kind, fmt.Sprintf("type: %s, schedule: %q, duration: %s, timeZone: %q", kind, schedule, duration, zone))
}

func single(kind, from, until string) *Window {
	spec := "type: " + kind
	for field, value := range map[string]string{"from": from, "until": until} {
		if value != "" {
			spec += ", " + field + ": " + at(value).Format(time.RFC3339)
		}
	}
	return read(kind, spec)
}

// verdict is "open", or the name of the window that closes and when it opens.
func verdict(now time.Time, namespaces ...[]*Window) string {
	GinkgoHelper()
	switch closure := Judge(now, namespaces...); {
	case closure == nil:
		return "open"
	case closure.Opens.IsZero() && closure.Next.IsZero():
		return closure.By.Name + " for good"
	case closure.Opens.IsZero():
		return closure.By.Name + " out of sight"
	default:
		Expect(closure.Next).To(BeTemporally("==", closure.Opens))
		return closure.By.Name + " until " + closure.Opens.UTC().Format("2006-01-02 15:04")
	}
}

var _ = DescribeTable("at noon on Friday, 1 January 2027",
	func(want string, windows ...*Window) {
		Expect(verdict(at("2027-01-01 12:00"), windows)).To(Equal(want))
	},
	Entry("no window forbids nothing", "open"),
	Entry("a Deny holds from its start", "Deny until 2027-01-04 00:00", single("Deny", "2027-01-01 12:00", "2027-01-04 00:00")),
	Entry("and not before", "open", single("Deny", "2027-01-01 12:01", "")),
	Entry("nor at its end", "open", single("Deny", "", "2027-01-01 12:00")),
	Entry("one without a start has started", "Deny until 2040-01-01 00:00", single("Deny", "", "2040-01-01 00:00")),
	Entry("one without an end lasts", "Deny for good", single("Deny", "2026-01-01 00:00", "")),
	Entry("an Allow is open from its start", "open", single("Allow", "2027-01-01 12:00", "")),
	Entry("and must be waited for", "Allow until 2027-01-02 00:00", single("Allow", "2027-01-02 00:00", "")),
	Entry("one that has ended still applies", "Allow for good", single("Allow", "", "2027-01-01 12:00")),
	Entry("one open Allow is enough", "open", single("Allow", "2028-01-01 00:00", ""), recurring("Allow", "0 9 * * *", "8h", "")),
	Entry("the sooner of two opens", "Allow until 2027-01-01 22:00", single("Allow", "2028-01-01 00:00", ""), recurring("Allow", "0 22 * * *", "1h", "")),
	Entry("Deny wins", "Deny until 2027-01-01 13:00", recurring("Allow", "0 9 * * *", "8h", ""), single("Deny", "", "2027-01-01 13:00")),
	Entry("a freeze that ends outside the Allow waits for it", "Deny until 2027-01-04 09:00",
		recurring("Allow", "0 9 * * mon-fri", "8h", ""), single("Deny", "", "2027-01-01 17:00")),
	Entry("an Allow that opens in a freeze does not count", "Allow until 2027-01-03 22:00",
		recurring("Allow", "0 22 * * *", "1h", ""), single("Deny", "2027-01-01 20:00", "2027-01-03 00:00")),
	Entry("a later freeze without an end leaves no opening", "Allow for good", recurring("Allow", "0 22 * * *", "1h", ""), single("Deny", "2027-01-01 20:00", "")),
	Entry("a span goes on past midnight and the year's end", "Deny until 2027-01-01 14:00", recurring("Deny", "0 22 31 12 *", "16h", "")),
	Entry("the zone gives the day", "Deny until 2027-01-02 11:00", recurring("Deny", "0 0 * * sat", "24h", "Pacific/Auckland")),
	Entry("spans that touch leave no gap", "Deny until 2027-01-01 18:00", recurring("Deny", "0 9-17 * * *", "1h", "")),
	Entry("nor do spans that overlap", "Deny until 2027-01-01 19:30", recurring("Deny", "0 9-17 * * *", "2h30m", "")),
	Entry("nor windows that touch", "Deny until 2027-01-03 00:00", single("Deny", "2027-01-02 00:00", "2027-01-03 00:00"), recurring("Deny", "0 0 * * fri", "24h", "")),
	Entry("a gap of a minute is an opening", "Deny until 2027-01-01 12:59", recurring("Deny", "0 * * * *", "59m", "")),
	Entry("a weekend of single minutes is seen through", "Deny until 2027-01-04 00:00", single("Deny", "", "2027-01-02 00:00"), recurring("Deny", "* * * * sat-sun", "1m", "")),
	Entry("a rare Allow is found", "Allow until 2028-02-29 00:00", recurring("Allow", "0 0 29 2 *", "1h", "")),
	Entry("either of two days starts a span", "Allow until 2027-01-04 00:00", recurring("Allow", "0 0 15 * mon", "1h", "")),
	Entry("the longest duration does not overflow", "Deny out of sight", recurring("Deny", "0 0 29 2 *", "2562047h", "")),
	Entry("an unknown type denies", "Forbid for good", single("Forbid", "2026-01-01 00:00", "")),
)

var _ = It("needs an open Allow in each namespace that has one", func() {
	own, lenders := []*Window{recurring("Allow", "0 9 * * *", "8h", "")}, []*Window{recurring("Allow", "0 16 * * *", "8h", "")}
	Expect(verdict(at("2027-01-01 12:00"), own, nil)).To(Equal("open"))
	Expect(verdict(at("2027-01-01 12:00"), own, lenders)).To(Equal("Allow until 2027-01-01 16:00"))
	Expect(verdict(at("2027-01-01 17:00"), own, lenders)).To(Equal("Allow until 2027-01-02 16:00"))
})

var _ = It("finds a 29 February that is eight years away", func() {
	Expect(verdict(at("2096-03-01 00:00"), []*Window{recurring("Allow", "0 0 29 2 *", "1h", "")})).To(Equal("Allow until 2104-02-29 00:00"))
})

var _ = DescribeTable("when the clocks change",
	func(zone, schedule, duration, start, end string) {
		allow, deny := []*Window{recurring("Allow", schedule, duration, zone)}, []*Window{recurring("Deny", schedule, duration, zone)}
		Expect(verdict(at(start).Add(-time.Nanosecond), allow)).To(Equal("Allow until " + start))
		for now := at(start); now.Before(at(end)); now = now.Add(time.Minute) {
			Expect(verdict(now, deny)).To(Equal("Deny until "+end), "at %s", now)
		}
		for now := at(end); now.Before(at(end).Add(3 * time.Hour)); now = now.Add(time.Minute) {
			Expect(verdict(now, deny)).To(Equal("open"), "at %s", now)
		}
	},
	Entry("a night in spring is shorter", "Europe/Berlin", "0 22 * * *", "8h", "2027-03-27 21:00", "2027-03-28 04:00"),
	Entry("one in autumn is longer", "Europe/Berlin", "0 22 * * *", "8h", "2027-10-30 20:00", "2027-10-31 05:00"),
	Entry("a skipped start comes at the jump, and lasts its time", "Europe/Berlin", "30 2 * * *", "20m", "2027-03-28 01:00", "2027-03-28 01:20"),
	Entry("a skipped end comes at the jump", "Europe/Berlin", "0 1 * * *", "90m", "2027-03-28 00:00", "2027-03-28 01:00"),
	Entry("a repeated start comes once", "Europe/Berlin", "30 2 * * *", "20m", "2027-10-31 00:30", "2027-10-31 00:50"),
	Entry("a repeated end comes the first time", "Europe/Berlin", "0 1 * * *", "90m", "2027-10-30 23:00", "2027-10-31 00:30"),
	Entry("single minutes cover the repeated hour", "Europe/Berlin", "* 1-3 * * *", "1m", "2027-10-30 23:00", "2027-10-31 03:00"),
	Entry("west of Greenwich in spring", "America/New_York", "30 2 * * *", "1h", "2027-03-14 07:00", "2027-03-14 08:00"),
	Entry("and in autumn", "America/New_York", "30 1 * * *", "1h", "2027-11-07 05:30", "2027-11-07 07:30"),
	Entry("a day that has no midnight", "America/Santiago", "0 0 * * sun", "2h", "2027-09-05 04:00", "2027-09-05 06:00"),
	Entry("a day whose last hour comes twice", "America/Santiago", "0 0 * * sat", "24h", "2027-04-03 03:00", "2027-04-04 04:00"),
	Entry("half an hour is skipped", "Australia/Lord_Howe", "15 2 * * *", "1h", "2027-10-02 15:30", "2027-10-02 16:30"),
	Entry("half an hour is repeated", "Australia/Lord_Howe", "45 1 * * *", "1h", "2027-04-03 14:45", "2027-04-03 16:15"),
	Entry("a zone at the half hour", "America/St_Johns", "0 22 * * *", "8h", "2027-03-14 01:30", "2027-03-14 08:30"),
	Entry("two hours are skipped", "Antarctica/Troll", "0 1 * * *", "30m", "2027-03-28 01:00", "2027-03-28 01:30"),
)

var _ = DescribeTable("a schedule means the same as its plain form",
	func(written, plain string) {
		w := recurring("Deny", written, "1h", "")
		Expect(w.Fault).To(Succeed())
		Expect(w.schedule.parsed).To(Equal(must(cron.ParseStandard(plain))))
	},
	Entry(nil, "0 0 * * 7", "0 0 * * 0"),
	Entry(nil, "0 0 * * 5-7", "0 0 * * 0,5,6"),
	Entry(nil, "0 0 * * 0-7", "0 0 * * 0-6"),
	Entry(nil, "0 0 * * 7-1", "0 0 * * 0,1"),
	Entry(nil, "0 0 * * Mon-Sun", "0 0 * * 0-6"),
	Entry(nil, "50-10/10 22-1 30-2 NOV-feb fri-mon", "50,0,10 22,23,0,1 30,31,1,2 11,12,1,2 5,6,0,1"),
	Entry(nil, "5/15 */6 ? jan-jun/2,12 1/2", "5/15 */6 ? jan-jun/2,12 1/2"),
)

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).To(Succeed())
	return value
}

var _ = DescribeTable("an Allow that cannot be read denies, and says why",
	func(spec, cause string) {
		closure := Judge(at("2027-01-01 12:00"), []*Window{single("Allow", "2026-01-01 00:00", ""), read("bad", "type: Allow, "+spec)})
		Expect(closure.String()).To(And(HavePrefix("ChangeWindow fleet/bad denies changes until it is mended: "), ContainSubstring(cause)))
		Expect(closure.Next).To(BeZero())
	},
	Entry(nil, "duration: 1h, schedule: '* * * *'", "expected exactly 5 fields"),
	Entry(nil, "duration: 1h, schedule: '* * * * * *'", "expected exactly 5 fields"),
	Entry(nil, "duration: 1h, schedule: '* 24 * * *'", "above maximum (23)"),
	Entry(nil, "duration: 1h, schedule: '* * * * 8'", "above maximum"),
	Entry(nil, "duration: 1h, schedule: '0-5/0 * * * *'", "step of range"),
	Entry(nil, "duration: 1h, schedule: ', * * * *'", "a comma needs a value"),
	Entry(nil, "duration: 1h, schedule: '@every 1m'", "descriptors"),
	Entry(nil, "duration: 1h, schedule: '* * 30 2 *'", "never comes"),
	Entry("a zone in the schedule, at which the library would panic", "duration: 1h, schedule: 'TZ=UTC'", "name the zone in timeZone"),
	Entry(nil, "duration: 1h, schedule: '* * * * *', timeZone: Local", "name the zone in timeZone"),
	Entry(nil, "duration: 1h, schedule: '* * * * *', timeZone: Europe/Berlim", "unknown time zone Europe/Berlim"),
	Entry(nil, "schedule: '* * * * *'", "positive duration"),
	Entry(nil, "duration: 0s, schedule: '* * * * *'", "positive duration"),
	Entry(nil, "duration: 1h", "set either"),
	Entry(nil, "duration: 1h, schedule: '* * * * *', until: 2026-01-01T00:00:00Z", "set either"),
	Entry(nil, "from: 2026-01-02T00:00:00Z, until: 2026-01-01T00:00:00Z", "until must be after from"),
	Entry(nil, "from: 2026-01-01T00:00:00Z, targetSelector: {matchLabels: {a: 'b c'}}", "targetSelector: "),
	Entry(nil, "from: 2026-01-01T00:00:00Z, setSelector: {matchLabels: {a: 'b c'}}", "setSelector: "),
)

var _ = DescribeTable("a closure reads",
	func(spec, want string) {
		Expect(Judge(at("2027-01-01 12:00"), []*Window{read("w", spec)}).String()).To(Equal("ChangeWindow fleet/w " + want))
	},
	Entry(nil, `type: Deny, until: 2027-01-04T01:00:00+01:00, reason: "year\n end"`, "(year end) denies changes; the next opening is at 2027-01-04T00:00:00Z"),
	Entry(nil, "type: Allow, until: 2027-01-01T00:00:00Z", "allows changes only while it is open; no opening is in sight"),
)

var _ = DescribeTable("a window picks a Set with the label team=a",
	func(namespace, spec string, want bool) {
		set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{"team": "a"}}}
		Expect(read("w", "from: 2027-01-01T00:00:00Z, "+spec).PicksSet(set)).To(Equal(want))
	},
	Entry("by that label", "fleet", "type: Deny, setSelector: {matchLabels: {team: a}}", true),
	Entry("not by another", "fleet", "type: Deny, setSelector: {matchLabels: {team: b}}", false),
	Entry("by a selector that cannot be read", "fleet", "type: Deny, setSelector: {matchLabels: {team: 'b c'}}", true),
	Entry("a tenant's, if it denies", "tenant", "type: Deny, setSelector: {matchLabels: {team: b}}", true),
	Entry("a tenant's, if it allows all", "tenant", "type: Allow", true),
	Entry("not a tenant's by a label that it chose", "tenant", "type: Allow, setSelector: {matchLabels: {team: a}}", false),
)

// endless are windows that never open, and of which no single span says so.
var endless = map[string][]*Window{
	"every minute, for a minute": {recurring("Deny", "* * * * *", "1m", "Europe/Berlin")},
	"every minute, for a day":    {recurring("Deny", "* * * * *", "24h", "Europe/Berlin")},
	"every minute, for a year":   {recurring("Deny", "* * * * *", "8760h", "Europe/Berlin")},
	"every hour":                 {recurring("Deny", "59 * * * *", "1h", "Europe/Berlin")},
	"every day":                  {recurring("Deny", "59 23 * * *", "24h", "Europe/Berlin")},
	"every year":                 {recurring("Deny", "59 23 31 12 *", "8784h", "Europe/Berlin")},
	"an Allow inside a Deny":     {recurring("Allow", "* 22 * * *", "1m", "Europe/Berlin"), recurring("Deny", "0 21 * * *", "3h", "Europe/Berlin")},
}

var _ = It("gives up soon where no opening comes, and is not asked again for days", func() {
	now := at("2027-01-01 12:00")
	for name, windows := range endless {
		s := newSearch(now, [][]*Window{windows})
		closure := s.judge(now)
		Expect(closure.Opens).To(BeZero(), name)
		Expect(closure.Next).To(BeTemporally(">", now.Add(48*time.Hour)), name)
		Expect(s.lookups()).To(BeNumerically("<", 4100), name)
	}
})

func BenchmarkJudge(b *testing.B) {
	for name, windows := range endless {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Judge(at("2027-01-01 12:00"), windows)
			}
		})
	}
}
