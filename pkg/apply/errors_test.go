package apply

import (
	"errors"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("the server's words", func() {
	secret, secrets := inventory.ID{Kind: "Secret", Namespace: "shop", Name: "token"}, schema.GroupResource{Resource: "secrets"}
	invalid := func(at *field.Path) error {
		return apierrors.NewInvalid(secret.GroupKind(), secret.Name, field.ErrorList{field.Invalid(at, "hunter2", "is wrong")})
	}

	DescribeTable("about a Secret are withheld",
		func(err error, shown string) {
			Expect(redact(secret, err)).To(MatchError(And(ContainSubstring(shown), Not(ContainSubstring("hunter2")))))
		},
		Entry("but for the code and the field", invalid(field.NewPath("type")), "422 Unprocessable Entity about type"),
		Entry("and so is a key, which may be a value", invalid(field.NewPath("data").Key("hunter2")), "about data "),
		Entry("and so is a field that no Secret has", invalid(field.NewPath("hunter2")), "422"),
		Entry("inside our own words", fmt.Errorf("it stays: %w", invalid(field.NewPath("type"))), "it stays: the server answered"),
		Entry("when they quote the object", apierrors.NewInternalError(errors.New(`cannot patch {"data": "hunter2"}`)), "500"),
		Entry("past the plain words of a 403", apierrors.NewForbidden(secrets, "token",
			errors.New(`User "a" cannot patch resource "secrets" in API group "": hunter2`)), "forbidden: User"),
		Entry("when a webhook denies it", apierrors.NewForbidden(secrets, "token", errors.New("hunter2 is too short")), "403"),
	)

	DescribeTable("about a Secret pass where they cannot hold a value",
		func(err error) { Expect(redact(secret, err)).To(BeIdenticalTo(err)) },
		Entry("401", apierrors.NewUnauthorized("Unauthorized")),
		Entry("403", apierrors.NewForbidden(secrets, "token", errors.New(`User "a" cannot patch resource "secrets" in API group "" in the namespace "shop"`))),
		Entry("a missing namespace", apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "shop")),
	)

	It("about other kinds keep their beginning and their end", func() {
		err := redact(inventory.ID{Kind: "ConfigMap"}, apierrors.NewBadRequest("field "+strings.Repeat("é", 5000)+" is wrong"))
		Expect(err).To(MatchError(MatchRegexp(`^field é{1,200} … é{1,200} is wrong$`)))
	})
})

var _ = DescribeTable("an answer shuts graft out",
	func(err error, want bool) { Expect(shutsOut(err)).To(Equal(want)) },
	Entry("if it is a 401", apierrors.NewUnauthorized(""), true),
	Entry("if it is a 5xx", apierrors.NewServiceUnavailable(""), true),
	Entry("not if it is about the one request", apierrors.NewBadRequest(""), false),
)
