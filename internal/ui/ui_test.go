package ui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
	"github.com/graft/graft/internal/view/viewtest"
	"github.com/graft/graft/pkg/rollout"
)

func TestSuite(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "ui")
}

var _ = DescribeTable("a host is loopback",
	func(host string, want bool) { Expect(isLoopback(host)).To(Equal(want)) },
	Entry(nil, "127.0.0.1", true), Entry(nil, "::1", true), Entry(nil, "localhost", true),
	Entry(nil, "", false), Entry(nil, "0.0.0.0", false), Entry(nil, "::", false), Entry(nil, "192.0.2.1", false), Entry(nil, "localhost.example", false),
)

// No request here leaves the process.
var _ = DescribeTable("the guard",
	func(method, target string, headers map[string]string, want int) {
		request, answer := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		for key, value := range headers {
			request.Header.Set(key, value)
		}
		guard("token", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(answer, request)
		Expect(answer).To(And(HaveHTTPStatus(want), HaveHTTPHeaderWithValue("Content-Security-Policy", HavePrefix("default-src 'none'"))))
	},
	Entry("serves the page", "GET", "http://127.0.0.1:1/token/", nil, 200),
	Entry("serves it through a tunnel", "GET", "http://localhost:2/token/", nil, 200),
	Entry("serves it over IPv6", "GET", "http://[::1]:1/token/", nil, 200),
	Entry("adds the last slash", "GET", "http://127.0.0.1:1/token", nil, 303),
	Entry("refuses a longer token", "GET", "http://127.0.0.1:1/tokens/", nil, 403),
	Entry("refuses another name for this machine", "GET", "http://site.example:1/token/", nil, 403),
	Entry("follows a link from elsewhere", "GET", "http://127.0.0.1:1/token/", map[string]string{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
	Entry("refuses another port's frame", "GET", "http://127.0.0.1:1/token/", map[string]string{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
	Entry("refuses another port's read", "GET", "http://127.0.0.1:1/token/", map[string]string{"Origin": "http://127.0.0.1:2"}, 403),
	Entry("takes its own form", "POST", "http://127.0.0.1:1/token/action", map[string]string{"Origin": "http://127.0.0.1:1"}, 200),
	Entry("refuses a form without an origin", "POST", "http://127.0.0.1:1/token/action", nil, 403),
)

var _ = DescribeTable("a page of two among five",
	func(number string, want []int, previous, next string) {
		items, p := paginate([]int{1, 2, 3, 4, 5}, 2, "list", url.Values{"page": {number}}, "page")
		Expect([]any{items, p.Previous, p.Next}).To(Equal([]any{want, previous, next}))
	},
	Entry("is the first for no number", "x", []int{1, 2}, "", "list?page=2"),
	Entry("has two neighbours", "2", []int{3, 4}, "list?page=1", "list?page=3"),
	Entry("is the last for a number beyond it", "9", []int{5}, "list?page=2", ""),
)

// Each place is a Target's state, and that of the Set there.
var _ = DescribeTable("the problems of a Set",
	func(state string, places [][2]view.State, want ...string) {
		b := &bundle{Subject: view.Subject{Set: &graftv1alpha1.ManagedResourceSet{}}, Summary: statusview.Summary{Verdict: view.Verdict{State: view.State(state)}}}
		s := &snapshot{bundles: []*bundle{b}}
		for i, each := range places {
			t := &target{Target: &graftv1alpha1.Target{}, Verdict: view.Verdict{State: each[0]}}
			t.Name, s.targets = fmt.Sprint("t", i), append(s.targets, t)
			place(b, statusview.Target{Name: t.Name, Verdict: view.Verdict{State: each[1]}}, t)
		}
		var found []string
		for _, p := range findProblems(s) {
			found = append(found, fmt.Sprint(p.Cause, " ", p.Count))
		}
		Expect(found).To(HaveExactElements(want))
	},
	Entry("are none while it progresses", "Progressing", [][2]view.State{{"Connected", "Applying"}}),
	Entry("are one for each cause", "Halted", [][2]view.State{{"Connected", "Unhealthy"}, {"Connected", "Failed"}, {"Connected", "Unhealthy"}}, "Unhealthy 2", "Failed 1"),
	Entry("are its dead clusters, once", "Degraded", [][2]view.State{{"Unreachable", "Unknown"}, {"Unreachable", "Unknown"}}, "Unreachable 2"),
	Entry("include a halt that no place explains", "Halted", [][2]view.State{{"Connected", "RollingOut"}}, "Halted 0"),
	Entry("have a failure before a wait", "AwaitingApproval", [][2]view.State{{"Connected", "Unhealthy"}}, "Unhealthy 1", "AwaitingApproval 0"),
)

var _ = DescribeTable("a slow child that its Set does not name as failed",
	func(failed int32, revision string, age time.Duration, want view.State) {
		set, child, now := &graftv1alpha1.ManagedResourceSet{}, &resourcesv1alpha1.ManagedResource{}, time.Now()
		set.Status.Revision, set.Status.Failed, set.Status.Failures = "new", failed, []graftv1alpha1.Failure{{Target: "other"}}
		child.Labels, child.Annotations = map[string]string{}, map[string]string{graftv1alpha1.Revision: revision}
		rollout.MarkUpdated(child, now.Add(-age))
		row := statusview.Target{Name: "slow", Child: child, Verdict: view.Verdict{State: view.StateRollingOut}}
		Expect(withFailure(set, row, now).State).To(Equal(want))
	},
	Entry("has failed past its deadline, if the Set counts more than it names", int32(2), "new", time.Hour, view.StateFailed),
	Entry("has not within its deadline", int32(2), "new", time.Minute, view.StateRollingOut),
	Entry("has not at an older revision", int32(2), "old", time.Hour, view.StateRollingOut),
	Entry("has not if the Set names all", int32(1), "new", time.Hour, view.StateRollingOut),
)

var _ = DescribeTable("a deletion",
	func(cause status.Cause, want view.State) {
		mr, b := viewtest.Reported(2, "False", "why"), &bundle{}
		mr.DeletionTimestamp = new(metav1.Now())
		place(b, statusview.Target{Child: viewtest.Echoing(mr, cause), Verdict: view.VerdictOf(status.Of(mr))}, nil)
		Expect(b.placements[0].State).To(Equal(want))
	},
	Entry("that goes on is no problem", status.None, view.StateDeleting),
	Entry("that the cluster refuses has failed", status.Forbidden, view.StateFailed),
	Entry("that would take others' objects is held", status.Cascade, view.StateHeld),
)
