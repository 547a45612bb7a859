// Package cli holds the end-to-end specs of the commands.
package cli
