package apply

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// causedError is a failure that graft found itself, and whose cause it therefore knows.
type causedError struct {
	error
	cause status.Cause
}

func (e causedError) Unwrap() error { return e.error }

func because(cause status.Cause, err error) error {
	if err == nil {
		return nil
	}
	return causedError{err, cause}
}

var causeOfVerb = map[plan.Verb]status.Cause{
	plan.Conflict: status.Conflict, plan.Hold: status.Cascade, plan.Limit: status.PruneLimit, plan.HandOver: status.HandOver,
	plan.Suspend: status.Suspension,
}

func causeOf(result Result) status.Cause {
	switch {
	case result.Err != nil:
		return causeOfError(result.Err)
	case result.unfinished():
		return cmp.Or(result.Cause, causeOfVerb[result.Verb], status.Pruning)
	default:
		return ""
	}
}

// The API server answers these with a 500 or a 403 like any other, so only its words tell them apart.
var (
	webhookFailure = regexp.MustCompile(`failed calling webhook|conversion webhook for`)
	contentRefusal = regexp.MustCompile(`denied (the )?request|failed to create typed|too large|larger than max|exceeded quota|violates PodSecurity`)
)

func causeOfError(err error) status.Cause {
	var known causedError
	answer, fromServer := statusOf(err)
	switch code := answer.Code; {
	case errors.As(err, &known):
		return known.cause
	case errors.Is(err, claims.ErrOutdated):
		return status.Pruning
	case target.IsNotServed(err):
		return status.Refused
	case !fromServer || target.IsOutage(err):
		return status.Unreachable
	case code >= http.StatusInternalServerError && webhookFailure.MatchString(answer.Message):
		return status.WebhookUnavailable
	case contentRefusal.MatchString(answer.Message):
		return status.Refused
	case code == http.StatusForbidden:
		return status.Forbidden
	case isStale(err):
		return status.Conflict
	case code >= http.StatusInternalServerError || code == http.StatusUnauthorized || code == http.StatusRequestTimeout ||
		code == http.StatusTooManyRequests || code == http.StatusNotFound && apierrors.IsUnexpectedServerError(err):
		return status.Unreachable
	default:
		return status.Refused
	}
}
