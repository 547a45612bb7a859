// Package targets holds the end-to-end specs of Targets, the connections to their clusters, and the watches there.
package targets
