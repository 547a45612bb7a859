// Package discovery tests that Targets follow their inventories, and that nothing in one deletes a workload.
package discovery
