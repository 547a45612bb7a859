package apply

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// maxMessage caps what the server says about one object: it may quote all of it.
const maxMessage = 600

func located(wanted *plan.Wanted, err error) error {
	return fmt.Errorf("%w (%s)", err, wanted.Source)
}

func orIgnored(err error) error {
	if err == nil {
		return because(status.Refused, errors.New("the API server ignored the managedFields patch"))
	}
	return err
}

func statusOf(err error) (metav1.Status, bool) {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return metav1.Status{}, false
	}
	return answer.Status(), true
}

// isInternal reports whether the server answered 500 with these words, which is
// how it refuses a manifest that it cannot fit to the schema.
func isInternal(err error, words string) bool {
	answer, ok := statusOf(err)
	return ok && answer.Code == http.StatusInternalServerError && strings.Contains(answer.Message, words)
}

// lacksNamespace reports whether a create was refused because the object's Namespace does not exist.
func lacksNamespace(err error) bool {
	answer, _ := statusOf(err)
	return apierrors.IsNotFound(err) && answer.Details != nil && answer.Details.Kind == "namespaces"
}

// shutsOut reports whether the target's answer says nothing about the request.
func shutsOut(err error) bool {
	answer, _ := statusOf(err)
	return answer.Code == http.StatusUnauthorized || answer.Code == http.StatusForbidden || answer.Code >= http.StatusInternalServerError
}

// redact returns an error that is safe to show. What the server said is
// shortened and, if it is about a Secret, put in words of our own.
func redact(id inventory.ID, err error) error {
	answer, fromServer := statusOf(err)
	if !fromServer {
		return err
	}
	safe := shorten(answer.Message)
	if plan.IsSecret(id) {
		if safe = harmless.FindString(answer.Message); safe == "" {
			safe = describeWithoutValues(answer)
		}
	}
	if safe == answer.Message {
		return err
	}
	if !strings.Contains(err.Error(), answer.Message) || answer.Message == "" {
		return errors.New(safe)
	}
	return errors.New(strings.ReplaceAll(err.Error(), answer.Message, safe))
}

func shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	// The cause tends to come last, after the quoted value.
	return strings.ToValidUTF8(message[:maxMessage/2]+" … "+message[len(message)-maxMessage/2:], "")
}

var (
	// harmless are the beginnings of messages that the server makes without looking at the object's content.
	harmless = regexp.MustCompile(`^(Unauthorized|namespaces "[^"]*" not found|` +
		`secrets( "[^"]*")? is forbidden: (User "[^"]*" cannot \w+ resource "secrets" in API group ""( in the namespace "[^"]*")?|` +
		`unable to create new content in namespace \S+ because it is being terminated))`)
	// secretField stops before a key, which a slip in a manifest can turn a value into.
	secretField = regexp.MustCompile(`^(metadata\.(name|namespace|labels|annotations|ownerReferences|finalizers)|data|type|immutable)\b`)
)

func describeWithoutValues(answer metav1.Status) string {
	description := fmt.Sprintf("the server answered %d %s", answer.Code, http.StatusText(int(answer.Code)))
	var fields []string
	if answer.Details != nil {
		for _, cause := range answer.Details.Causes {
			if field := secretField.FindString(cause.Field); field != "" {
				fields = append(fields, field)
			}
		}
	}
	if slices.Sort(fields); len(fields) > 0 {
		description += " about " + strings.Join(slices.Compact(fields), ", ")
	}
	return description + " (its words are withheld because they may quote the Secret; kubectl apply --dry-run=server shows them)"
}
