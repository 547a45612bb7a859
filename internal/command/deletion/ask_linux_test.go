package deletion

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/view/planview"
)

// typeInto returns a terminal on which someone has typed a text.
func typeInto(text string) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		Skip("this machine has no pseudo-terminals: " + err.Error())
	}
	DeferCleanup(keyboard.Close)
	Expect(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0)).To(Succeed())
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	Expect(err).NotTo(HaveOccurred())
	in, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(in.Close)
	Expect(keyboard.WriteString(text)).To(Equal(len(text)))
	return in
}

var _ = DescribeTable("on a terminal, the answer",
	func(typed string, goesAhead bool) {
		var log strings.Builder
		c := &command{Session: session.New(session.Streams{In: typeInto(typed), Out: io.Discard, Err: &log})}
		Expect(c.ask(context.Background(), planview.Plan{}, "Delete it?") == nil).To(Equal(goesAhead))
		Expect(log.String()).To(ContainSubstring("Delete it? [y/N]"))
	},
	Entry("y goes ahead", "y\n", true),
	Entry("Yes goes ahead", " Yes\n", true),
	Entry("of a bare return does not", "\n", false),
	Entry("yikes does not", "yikes\n", false),
	Entry("of Ctrl-D does not", "\x04", false),
)
