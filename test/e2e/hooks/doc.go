// Package hooks has the specs of hooks and waves under the policy hooks=run.
package hooks
