package target

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("an outage reads the same at every attempt",
	func(first, second, cause string) {
		message := (&unreachableError{errors.New(first)}).Error()
		Expect(message).To(Equal((&unreachableError{errors.New(second)}).Error()))
		Expect(message).To(HaveSuffix(cause))
	},
	Entry("whatever the local port", "read tcp 127.0.0.1:5001->127.0.0.1:443: read: connection reset", "read tcp 127.0.0.1:5002->127.0.0.1:443: read: connection reset", "connection reset"),
	Entry("whichever address of a name is tried", "dial tcp 127.0.0.1:443: connect: connection refused", "dial tcp [::1]:443: connect: connection refused", "connection refused"),
	Entry("whatever the time", "x509: certificate has expired: current time 2030-01-01T00:00:01Z is after 2029-01-01T00:00:00Z",
		"x509: certificate has expired: current time 2030-01-01T00:00:06Z is after 2029-01-01T00:00:00Z", "is after 2029-01-01T00:00:00Z"),
)
