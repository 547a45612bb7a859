package terminal

import (
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("a terminal",
	func(termName, noColour string, wantColour, wantRedraw bool) {
		terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
		if err != nil {
			Skip("this machine has no pseudo-terminals: " + err.Error())
		}
		DeferCleanup(terminal.Close)
		GinkgoT().Setenv("TERM", termName)
		GinkgoT().Setenv("NO_COLOR", noColour)
		p := NewPrinter(terminal)
		Expect(p.colour).To(Equal(wantColour))
		Expect(p.size != nil).To(Equal(wantRedraw))
	},
	Entry("gets colour and live progress", "xterm", "", true, true),
	Entry("gets no colour under NO_COLOR", "xterm", "1", false, true),
	Entry("gets neither if it is dumb", "dumb", "", false, false),
)
