package policy

import (
	"cmp"
	"fmt"
	"time"
)

// Timeout is how long a hook may take. The zero value is five minutes, as in Helm.
type Timeout time.Duration

// Duration returns the time, with the default filled in.
func (t *Timeout) Duration() time.Duration { return cmp.Or(time.Duration(*t), 5*time.Minute) }

// Set implements pflag.Value.
func (t *Timeout) Set(value string) error {
	parsed, err := time.ParseDuration(value)
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a valid value; use a time such as 90s or 1h", value)
	}
	*t = Timeout(parsed)
	return nil
}

func (t *Timeout) String() string { return t.Duration().String() }

// Type implements pflag.Value.
func (*Timeout) Type() string { return "duration" }
