package apply

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// quotaRefusal is how the admission of quotas names the resources that a request would exceed.
var quotaRefusal = regexp.MustCompile(`exceeded quota: [^,]+, requested: (\S+), used: (\S+), limited: (\S+)`)

// excess has the amounts of each exceeded resource. It is zero for any other answer.
type excess struct {
	requested, used, limited map[string]resource.Quantity
}

func excessOf(err error) excess {
	answer, _ := statusOf(err)
	match := quotaRefusal.FindStringSubmatch(answer.Message)
	if answer.Code != http.StatusForbidden || match == nil {
		return excess{}
	}
	return excess{amounts(match[1]), amounts(match[2]), amounts(match[3])}
}

func amounts(list string) map[string]resource.Quantity {
	found := map[string]resource.Quantity{}
	for pair := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(pair, "=")
		if amount, err := resource.ParseQuantity(text); err == nil {
			found[name] = amount
		}
	}
	return found
}

func (e excess) any() bool { return len(e.requested) > 0 }

// fitsWithout reports whether the request fits once an object of the same kind is gone, whose own excess is old.
func (e excess) fitsWithout(old excess) bool {
	for name, requested := range e.requested {
		freed, needed := old.requested[name], e.used[name].DeepCopy()
		if strings.HasPrefix(name, "count/") || slices.Contains([]string{"configmaps", "secrets", "services", "pods", "replicationcontrollers"}, name) {
			freed = requested
		}
		needed.Add(requested)
		if needed.Sub(freed); needed.Cmp(e.limited[name]) > 0 {
			return false
		}
	}
	return e.any()
}
