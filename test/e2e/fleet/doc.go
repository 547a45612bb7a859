// Package fleet holds the end-to-end specs of ManagedResourceSets, their rollouts, and shards.
package fleet
