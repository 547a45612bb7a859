// Package accidents holds the end-to-end specs which show that no accident in the source cluster deletes anything in a
// target, and that each delete can be explained.
package accidents
