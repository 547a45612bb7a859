package view

import (
	"fmt"

	"github.com/graft/graft/pkg/inventory"
)

// ObjectName is an object's identity in results.
type ObjectName struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (n ObjectName) String() string { return inventory.ID(n).String() }

// OrEmpty keeps null out of JSON, where a script expects a list.
func OrEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Count words a number of things: "2 objects".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Because appends a cause, if there is one.
func Because(text, cause string) string {
	if cause == "" {
		return text
	}
	return text + ": " + cause
}
