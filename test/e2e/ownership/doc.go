// Package ownership holds the end-to-end specs of what graft adopts, hands over, releases and deletes.
package ownership
