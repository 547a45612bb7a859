package fleet

import (
	"fmt"
	"slices"
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

// consent is what Approvals say of one stage.
//
// An Approval answers a request in the Set's status, and only once that is stored. The request is about all that
// the stage's Targets would be given, so whatever changes that needs another, even if it comes back later.
type consent struct {
	isNeeded bool
	// request is nil where there is nothing to approve. isNew says that the status does not have it yet.
	request *graftv1alpha1.ApprovalRequest
	isNew   bool
	// approval answers the request, or is nil.
	approval *graftv1alpha1.Approval
}

func (c consent) covers(revision graftv1alpha1.RevisionRecord) bool {
	return c.approval != nil && c.request.Revision == revision.Hash
}

func (c consent) liftsWindows(revision graftv1alpha1.RevisionRecord) bool {
	return c.covers(revision) && c.approval.Spec.IgnoreWindows
}

func (p *Plan) findConsents() []consent {
	stages := append(slices.Clone(RolloutOf(p.Set).Stages), graftv1alpha1.Stage{Name: graftv1alpha1.LastStage})
	members := make([][]int, len(stages))
	for i, at := range p.wanted {
		members[at.stage] = append(members[at.stage], i)
	}
	consents := make([]consent, len(stages))
	for i, stage := range stages {
		consents[i] = p.consentOf(stage, members[i])
	}
	return consents
}

func (p *Plan) consentOf(stage graftv1alpha1.Stage, members []int) consent {
	c, stored := consent{isNeeded: stage.Approval}, RequestOf(p.Set, stage.Name)
	if p.Obstacle != nil || p.Gates.Unreadable != nil {
		c.request = stored // What would be given, or which Approvals there are, is not known.
		return c
	}
	isAsked := len(members) > 0 && stage.Approval || slices.ContainsFunc(members, func(i int) bool {
		return p.members[i].Position < rollout.Current && p.calendar.closure(p.wanted[i].target, false) != nil
	})
	if !isAsked && stored == nil {
		return c
	}
	switch subject := p.subjectOfRequest(stage.Name, members); {
	case stored != nil && strings.HasPrefix(stored.ID, subject):
		c.request = stored.DeepCopy()
		if c.approval, c.request.ApprovedBy = p.answerTo(stage.Name, stored), ""; c.approval != nil {
			c.request.ApprovedBy = c.approval.Name
		}
	case isAsked:
		c.request, c.isNew = p.newRequest(stage.Name, subject), true
	}
	return c
}

// RequestOf returns the request that a Set's status has for a stage, or nil.
func RequestOf(set *graftv1alpha1.ManagedResourceSet, stage string) *graftv1alpha1.ApprovalRequest {
	if i := slices.IndexFunc(set.Status.Stages, func(s graftv1alpha1.StageStatus) bool { return s.Name == stage }); i >= 0 {
		return set.Status.Stages[i].Request
	}
	return nil
}

// subjectOfRequest is how the id of a request starts. The number tells a revision that has come back.
func (p *Plan) subjectOfRequest(stage string, members []int) string {
	parts := []string{string(p.Set.UID), stage, p.current().Hash, fmt.Sprint(p.newest().Number)}
	for _, i := range members {
		at := p.wanted[i]
		parts = append(parts, string(at.target.UID))
		differences := p.differences(p.current(), at.target, at.child)
		for _, key := range differenceKeys {
			parts = append(parts, differences[key])
		}
	}
	return status.Digest(parts...) + "."
}

func (p *Plan) newRequest(stage, subject string) *graftv1alpha1.ApprovalRequest {
	request := &graftv1alpha1.ApprovalRequest{ID: subject + status.Digest(p.Set.ResourceVersion), Revision: p.current().Hash}
	for _, approval := range p.Gates.Approvals {
		if approval.Spec.Request == "" && p.isAbout(approval.Spec, stage, request) {
			request.Outdated = append(request.Outdated, string(approval.UID))
		}
	}
	slices.Sort(request.Outdated)
	return request
}

// answerTo prefers an Approval that ignores windows, and then goes by name.
func (p *Plan) answerTo(stage string, request *graftv1alpha1.ApprovalRequest) (best *graftv1alpha1.Approval) {
	for i := range p.Gates.Approvals {
		a := &p.Gates.Approvals[i]
		answers := a.Spec.Request == request.ID || a.Spec.Request == "" && !slices.Contains(request.Outdated, string(a.UID))
		if !answers || a.DeletionTimestamp != nil || !p.isAbout(a.Spec, stage, request) {
			continue
		}
		if best == nil || a.Spec.IgnoreWindows && !best.Spec.IgnoreWindows || a.Spec.IgnoreWindows == best.Spec.IgnoreWindows && a.Name < best.Name {
			best = a
		}
	}
	return best
}

func (p *Plan) isAbout(approval graftv1alpha1.ApprovalSpec, stage string, request *graftv1alpha1.ApprovalRequest) bool {
	return approval.Set == p.Set.Name && approval.Stage == stage && approval.Revision == request.Revision
}
