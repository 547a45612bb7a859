// Package credentials holds the end-to-end specs of a Target's credentials: their rotation, plugins, and tokens that graft renews.
package credentials
