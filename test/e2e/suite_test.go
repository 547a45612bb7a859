// Package e2e tests the built binary against real control planes.
//
// Each folder holds the specs of one area, in ordinary files. They run as this one
// suite, so that they share one set of servers and one link; see package harness.
package e2e

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	_ "github.com/graft/graft/test/e2e/accidents"
	_ "github.com/graft/graft/test/e2e/apply"
	_ "github.com/graft/graft/test/e2e/cli"
	_ "github.com/graft/graft/test/e2e/controller"
	_ "github.com/graft/graft/test/e2e/credentials"
	_ "github.com/graft/graft/test/e2e/differences"
	_ "github.com/graft/graft/test/e2e/discovery"
	_ "github.com/graft/graft/test/e2e/fleet"
	_ "github.com/graft/graft/test/e2e/health"
	_ "github.com/graft/graft/test/e2e/helm"
	_ "github.com/graft/graft/test/e2e/hooks"
	_ "github.com/graft/graft/test/e2e/input"
	_ "github.com/graft/graft/test/e2e/install"
	_ "github.com/graft/graft/test/e2e/lifecycle"
	_ "github.com/graft/graft/test/e2e/manual"
	_ "github.com/graft/graft/test/e2e/ownership"
	_ "github.com/graft/graft/test/e2e/targets"
	_ "github.com/graft/graft/test/e2e/tenants"
	_ "github.com/graft/graft/test/e2e/ui"
	"github.com/graft/graft/test/harness"
)

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "graft")
}

var _ = SynchronizedBeforeSuite(harness.StartShared, harness.AttachShared)
