package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// Limit caps how many objects one change may delete. The zero value is no limit.
type Limit struct {
	isSet, isPercent bool
	amount           int
}

// Allows reports whether deleting that many objects out of total is within the limit.
func (l *Limit) Allows(deletes, total int) bool {
	switch {
	case !l.isSet:
		return true
	case l.isPercent:
		return deletes*100 <= l.amount*total
	default:
		return deletes <= l.amount
	}
}

// Set implements pflag.Value.
func (l *Limit) Set(value string) error {
	if value == "none" || value == "" {
		*l = Limit{}
		return nil
	}
	digits, isPercent := strings.CutSuffix(value, "%")
	amount, err := strconv.Atoi(digits)
	if err != nil || amount < 0 || isPercent && amount > 100 {
		return fmt.Errorf("%q is not a valid value; use none, a count such as 10, or a share such as 25%%", value)
	}
	*l = Limit{isSet: true, isPercent: isPercent, amount: amount}
	return nil
}

func (l *Limit) String() string {
	switch {
	case !l.isSet:
		return "none"
	case l.isPercent:
		return strconv.Itoa(l.amount) + "%"
	default:
		return strconv.Itoa(l.amount)
	}
}

// Type implements pflag.Value.
func (*Limit) Type() string { return "string" }
