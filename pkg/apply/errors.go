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

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// maxMessage caps what the server says about one object: it may quote all of it.
const maxMessage = 600

func located(wanted *plan.Wanted, err error) error {
	return fmt.Errorf("%w (%s)", err, wanted.Source)
}

func orRefused(err error) error {
	if err == nil {
		return errors.New("the server kept them")
	}
	return err
}

func statusOf(err error) (metav1.Status, bool) {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return metav1.Status{}, false
	}
	return status.Status(), true
}

// isInternal reports whether the server answered 500 with these words, which is
// how it refuses a manifest that it cannot fit to the schema.
func isInternal(err error, words string) bool {
	status, ok := statusOf(err)
	return ok && status.Code == http.StatusInternalServerError && strings.Contains(status.Message, words)
}

// shutsOut reports whether the target's answer says nothing about the request.
func shutsOut(err error) bool {
	status, _ := statusOf(err)
	return status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden || status.Code >= http.StatusInternalServerError
}

// fromSource keeps an answer of the source cluster from being taken for the target's.
func fromSource(err error) error { return errors.New(err.Error()) }

// redact returns an error that is safe to show. What the server said is
// shortened and, if it is about a Secret, put in words of our own.
func redact(id inventory.ID, err error) error {
	status, fromServer := statusOf(err)
	if !fromServer {
		return err
	}
	safe := shorten(status.Message)
	if plan.IsSecret(id) {
		if safe = harmless.FindString(status.Message); safe == "" {
			safe = describeWithoutValues(status)
		}
	}
	if safe == status.Message {
		return err
	}
	if !strings.Contains(err.Error(), status.Message) || status.Message == "" {
		return errors.New(safe)
	}
	return errors.New(strings.ReplaceAll(err.Error(), status.Message, safe))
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

func describeWithoutValues(status metav1.Status) string {
	description := fmt.Sprintf("the server answered %d %s", status.Code, http.StatusText(int(status.Code)))
	var fields []string
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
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
