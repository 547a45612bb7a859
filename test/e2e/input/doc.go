// Package input holds the end-to-end specs of how bundles are read, and what is refused.
package input
