package health

import "fmt"

// fields reads an object's content without copying it. What is absent or of
// another type reads as empty.
type fields map[string]any

func (f fields) child(name string) fields {
	child, _ := f[name].(map[string]any)
	return child
}

func (f fields) text(name string) string {
	text, _ := f[name].(string)
	return text
}

func (f fields) list(name string) []any {
	list, _ := f[name].([]any)
	return list
}

func (f fields) number(name string) int64 {
	return f.numberOr(name, 0)
}

func (f fields) numberOr(name string, fallback int64) int64 {
	switch number := f[name].(type) {
	case int64:
		return number
	case float64:
		return int64(number)
	default:
		return fallback
	}
}

// condition returns the status condition of that type, or nil.
func (f fields) condition(name string) fields {
	for _, item := range f.child("status").list("conditions") {
		if condition, _ := item.(map[string]any); fields(condition).text("type") == name {
			return condition
		}
	}
	return nil
}

func (f fields) is(condition, status string) bool {
	return f.condition(condition).text("status") == status
}

// require says what is wrong unless the condition has the wanted status.
func (f fields) require(name, want string) string {
	if f.condition(name) == nil {
		return "condition " + name + " is missing"
	}
	return f.requireIfPresent(name, want)
}

func (f fields) requireIfPresent(name, want string) string {
	condition := f.condition(name)
	if condition == nil || condition.text("status") == want {
		return ""
	}
	return withReason(fmt.Sprintf("condition %s is %s", name, condition.text("status")), condition.text("reason"))
}

const notObserved = "its controller has not yet seen the latest change"

// stale says so if the status describes an earlier generation.
func (f fields) stale() string {
	return when(f.child("status").number("observedGeneration") < f.generation(), notObserved)
}

func (f fields) generation() int64 {
	return f.child("metadata").number("generation")
}

func (f fields) replicas() int64 {
	return f.child("spec").numberOr("replicas", 1)
}

// fewerReplicas says so if status.<state>Replicas is below want.
func (f fields) fewerReplicas(state string, want int64) string {
	if f.child("status").number(state+"Replicas") >= want {
		return ""
	}
	return fmt.Sprintf("not all replicas are %s (%d wanted)", state, want)
}

func when(holds bool, message string) string {
	if holds {
		return message
	}
	return ""
}

func withReason(message, reason string) string {
	if reason == "" {
		return message
	}
	return fmt.Sprintf("%s (%.128s)", message, reason)
}
