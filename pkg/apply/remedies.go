package apply

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// sender sends one object, and gets round the cases in which server-side apply
// refuses what a create or an update would take.
type sender struct {
	*pass
	wanted *plan.Wanted
	// unknownFields of the manifest have been left out, and so have graft's own labelFields.
	unknownFields, labelFields []string
}

func (s *sender) send(ctx context.Context, object, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	s.dropUnknownFields(object)
	for {
		result, err := s.writer.Apply(ctx, object, live)
		switch {
		case err == nil:
			return result, nil
		case s.leaveOutLabels(object, err):
		case isInternal(err, "field not declared in schema"):
			if err := s.leaveOutUnknownFields(ctx, object, err); err != nil {
				return nil, err
			}
		case isInternal(err, "failed to create typed"):
			// Lists whose items repeat a key or lack one are fine for a create or an update.
			replaced, replaceErr := s.replace(ctx, object, live)
			if apierrors.IsBadRequest(replaceErr) && isInternal(err, "expected ") {
				return nil, err // For a value of the wrong type, the apply names the better path.
			}
			return replaced, replaceErr
		case dropRefusedNulls(object, err):
			continue
		case live != nil && isInternal(err, "conver") && plan.VersionPatch(live) != nil:
			if live, err = s.writer.Patch(ctx, live, plan.VersionPatch(live)); err != nil || plan.VersionPatch(live) != nil {
				return nil, fmt.Errorf("its managedFields name a version that is no longer served, and could not be repaired: %w", orIgnored(err))
			}
		case live != nil && apierrors.IsInvalid(err):
			// The merge may have kept a default that the change rules out, as rollingUpdate under Recreate.
			if replaced, replaceErr := s.replace(ctx, object, live); replaceErr == nil || isStale(replaceErr) {
				return replaced, replaceErr
			}
			return nil, err
		default:
			return nil, err
		}
	}
}

func (s *sender) replace(ctx context.Context, object, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if live != nil {
		object = plan.Replacement(object, live)
	}
	result, err := s.writer.Put(ctx, object, live)
	if len(unknownFieldsIn(err)) == 0 {
		return result, err
	}
	if err := s.leaveOutUnknownFields(ctx, object, err); err != nil {
		return nil, err
	}
	return s.writer.Put(ctx, object, live)
}

// dropRefusedNulls removes the nulls that an error names, and reports whether
// there were any. The others are values, which the schema allows.
func dropRefusedNulls(object *unstructured.Unstructured, err error) (dropped bool) {
	answer, _ := statusOf(err)
	if !apierrors.IsInvalid(err) || answer.Details == nil {
		return false
	}
	for _, cause := range answer.Details.Causes {
		path, found := content.Locate(object.Object, cause.Field)
		if found && len(path) > 0 && content.Get(object.Object, path...) == nil && content.Remove(object.Object, path...) {
			dropped = true
		}
	}
	return dropped
}

// leaveOutLabels removes the labels that graft put in a template and the server objects to, and reports whether there were any.
func (s *sender) leaveOutLabels(object *unstructured.Unstructured, err error) bool {
	answer, _ := statusOf(err)
	refused := slices.DeleteFunc(s.wanted.LabelFieldsIn(answer.Message), func(field string) bool { return slices.Contains(s.labelFields, field) })
	s.labelFields = append(s.labelFields, refused...)
	s.dropUnknownFields(object)
	return len(refused) > 0
}

// learntFields asks whether the target now knows a field that was left out, as it does once its CRD has been
// upgraded. If so, the entry counts as changed. That costs a dry run, and only for such an entry.
func (p *pass) learntFields(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry) inventory.Entry {
	_, err := p.Cluster.Writer(true).Put(ctx, p.Owner.Render(wanted, plan.Surroundings{}), nil)
	s, all := &sender{pass: p, wanted: wanted}, unknownFieldsIn(err)
	if len(all) == 0 && err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err) && !excessOf(err).any() {
		return entry // It was not decoded.
	}
	manifests := slices.DeleteFunc(slices.Clone(all), func(field string) bool { return len(wanted.LabelFieldsIn(field)) > 0 })
	// An earlier graft listed its own label fields too.
	if listed := strings.Join(s.showable(manifests), ","); listed == entry.UnknownFields || strings.Join(all, ",") == entry.UnknownFields {
		entry.UnknownFields = listed
	} else {
		entry.LiveHash = ""
	}
	return entry
}

// leaveOutUnknownFields asks for their names with a strict dry run, because
// the apply's own error names only some, at random.
func (s *sender) leaveOutUnknownFields(ctx context.Context, object *unstructured.Unstructured, cause error) error {
	_, err := s.Cluster.Writer(true).Put(ctx, object.DeepCopy(), nil)
	hadLabels := s.leaveOutLabels(object, err)
	fields := slices.DeleteFunc(unknownFieldsIn(err), func(field string) bool {
		_, found := content.Locate(object.Object, field)
		return !found
	})
	switch {
	case len(fields) == 0 && hadLabels:
		return nil
	case len(fields) == 0 && apierrors.IsBadRequest(err):
		return err
	case len(fields) == 0:
		return cause
	case s.wanted.Policies.RejectUnknownFields:
		return because(status.Refused, located(s.wanted, fmt.Errorf(
			"the target does not know the fields %s; remove them, or set graft.dev/unknown-fields=warn", strings.Join(s.showable(fields), ", "))))
	}
	s.unknownFields = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.unknownFields, fields))))
	s.dropUnknownFields(object)
	return nil
}

// showable counts a Secret's unknown fields, because a line of a value that is indented wrongly reads as one.
func (s *sender) showable(fields []string) []string {
	if len(fields) == 0 || !plan.IsSecret(s.wanted.ID) {
		return fields
	}
	return []string{fmt.Sprintf("(%d not named here because they may be part of a value)", len(fields))}
}

func (s *sender) dropUnknownFields(object *unstructured.Unstructured) {
	for _, field := range slices.Concat(s.unknownFields, s.labelFields) {
		if path, found := content.Locate(object.Object, field); found {
			content.Remove(object.Object, path...)
		}
	}
}

var unknownField = regexp.MustCompile(`unknown field ("(?:\\.|[^"\\])+")`)

func unknownFieldsIn(err error) (fields []string) {
	if err == nil {
		return nil
	}
	for _, match := range unknownField.FindAllStringSubmatch(err.Error(), -1) {
		if field, err := strconv.Unquote(match[1]); err == nil {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}
