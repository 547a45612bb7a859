// Package apply holds the end-to-end specs of what graft writes: server-side apply, preserved fields, repairs of drift and
// takeovers from other tools.
package apply
