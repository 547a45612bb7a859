// Package harness is the vocabulary of the end-to-end specs, which dot-import it.
//
// All specs, in however many ginkgo processes, share one source, one target and
// one graft, and keep apart by namespace. That keeps the suite within minutes on
// two cores; the price is that a spec that changes a whole cluster needs its own.
//
// Helpers fail the spec instead of returning errors.
package harness
