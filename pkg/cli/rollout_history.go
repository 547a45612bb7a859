package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/terminal"
)

func newRolloutHistoryCommand(streams Streams) *cobra.Command {
	s := newSession(streams)
	cmd := newSetCommand("history", "List the revisions of a Set, or print one", "ingress", "ingress --revision 3")
	number := cmd.Flags().Int64("revision", 0, "print the manifests of this revision, with Secret values masked")
	return s.bindToSet(cmd, func(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) error {
		if *number != 0 {
			record, err := findRevision(set, *number)
			if err != nil {
				return err
			}
			set.Spec.Template = record.Template
			return s.printBundle(ctx, subject{set: set})
		}
		children, err := s.childrenOf(ctx, set)
		if err != nil {
			return err
		}
		return s.print(historyOf(set, children))
	})
}

type history struct {
	Revisions []revision `json:"revisions"`
}

type revision struct {
	Number      int64       `json:"number"`
	Hash        string      `json:"hash"`
	Time        metav1.Time `json:"time"`
	Current     bool        `json:"current"`
	Stable      bool        `json:"stable"`
	Targets     int         `json:"targets"`
	ChangeCause string      `json:"changeCause,omitempty"`
}

func historyOf(set *graftv1alpha1.ManagedResourceSet, children map[string]*resourcesv1alpha1.ManagedResource) history {
	atRevision := map[string]int{}
	for _, child := range children {
		atRevision[child.Annotations[graftv1alpha1.Revision]]++
	}
	h := history{Revisions: []revision{}}
	for _, record := range set.Status.Revisions {
		h.Revisions = append(h.Revisions, revision{
			Number: record.Number, Hash: record.Hash, Time: record.Time, Targets: atRevision[record.Hash],
			Current: record.Hash == set.Status.Revision, Stable: record.Hash == set.Status.StableRevision,
			ChangeCause: record.Template.Metadata.Annotations["kubernetes.io/change-cause"],
		})
	}
	return h
}

func (h history) lines() []terminal.Line {
	var table terminal.Table
	table.Add(terminal.Bold, "REVISION", "HASH", "AGE", "TARGETS", "STATE", "CHANGE-CAUSE")
	for _, r := range h.Revisions {
		var marks []string
		if r.Current {
			marks = append(marks, "current")
		}
		if r.Stable {
			marks = append(marks, "stable")
		}
		table.Add(terminal.Plain, strconv.FormatInt(r.Number, 10), r.Hash, age(r.Time), strconv.Itoa(r.Targets),
			cmp.Or(strings.Join(marks, ","), "-"), cmp.Or(r.ChangeCause, "-"))
	}
	return table.Lines()
}
