package ui

import (
	"fmt"
	"strconv"
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/diffview"
)

// diffScreen compares two revisions of a Set.
type diffScreen struct {
	diffview.Diff

	Set  *graftv1alpha1.ManagedResourceSet
	Back string
}

func (d diffScreen) Title() string {
	return fmt.Sprintf("%s: revision %d to %d", d.Set.Name, d.From, d.To)
}

func readDiff(v *visit) (content, error) {
	r := v.fromSource()
	set, err := v.set(r)
	if err != nil {
		return nil, err
	}
	var revisions [2]graftv1alpha1.RevisionRecord
	for i, key := range []string{"from", "to"} {
		number, err := strconv.ParseInt(v.query.Get(key), 10, 64)
		if err != nil || number < 1 {
			return nil, missingError("This address does not name two revisions.")
		}
		if revisions[i], err = steer.FindRevision(set, number); err != nil {
			return nil, missingError(err.Error())
		}
	}
	diff, err := diffview.Revisions(v.ctx, r, set, revisions[0], revisions[1], nil)
	return diffScreen{diff, set, about("bundle", view.NameOf(view.SetKind, set))}, err
}

// diffLine has a class of the style sheet.
type diffLine struct{ Class, Text string }

func diffLines(unified string) (lines []diffLine) {
	classes := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}
	for line := range strings.Lines(unified) {
		lines = append(lines, diffLine{classes[line[0]], line})
	}
	return lines
}
