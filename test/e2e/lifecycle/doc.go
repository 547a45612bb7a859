// Package lifecycle holds the end-to-end specs of a ManagedResource from its creation to its deletion, with Gardener's
// contract and dependencies.
package lifecycle
