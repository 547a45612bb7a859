package apply

import (
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var _ = DescribeTable("a field that the server refuses",
	func(at *field.Path, drops bool) {
		spec := map[string]any{"list": nil, "nullable": nil, "size": int64(1), "items": []any{nil}}
		refusal := apierrors.NewInvalid(schema.GroupKind{Kind: "Widget"}, "a", field.ErrorList{field.Invalid(at, "null", "has the wrong type")})
		object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}

		Expect(dropRefusedNulls(object, refusal)).To(Equal(drops))
		Expect(dropRefusedNulls(object, refusal)).To(BeFalse(), "the apply would be sent for ever")
		Expect(spec).To(And(HaveKey("nullable"), HaveKey("size"), HaveKey("items")))
	},
	Entry("is dropped if it is null", field.NewPath("spec", "list"), true),
	Entry("stays if it has a value", field.NewPath("spec", "size"), false),
	Entry("stays if it is an item", field.NewPath("spec", "items").Index(0), false),
	Entry("may be absent", field.NewPath("spec", "required"), false),
)

var _ = It("reads every unknown field from a strict refusal", func() {
	err := errors.New(`strict decoding error: unknown field "spec.z", duplicate field "b", unknown field "spec.items[0].a\"b"`)
	Expect(unknownFieldsIn(err)).To(HaveExactElements(`spec.items[0].a"b`, "spec.z"))
})
