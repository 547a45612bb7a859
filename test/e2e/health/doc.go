// Package health holds the end-to-end specs of the verdicts on health and progress.
package health
