package health

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/interpreter"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

const (
	maxExpressionLength = 4096
	maxExpressionCost   = 100_000
	cachedPrograms      = 256

	annotation = "annotation " + graftv1alpha1.HealthyWhen
)

// environment is built on first use: most installations have no expression.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("self", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(maxExpressionLength),
	)
})

// programs maps an expression to its compilation, failed ones included.
var programs = lru.New(cachedPrograms)

type compilation struct {
	program cel.Program
	err     error
}

// ValidateExpression says why healthyWhen cannot serve as a health rule.
func ValidateExpression(healthyWhen string) error {
	_, err := programFor(healthyWhen)
	return err
}

func programFor(expression string) (cel.Program, error) {
	if len(expression) > maxExpressionLength {
		return nil, fmt.Errorf("%s is longer than %d bytes", annotation, maxExpressionLength)
	}
	cached, _ := programs.Get(expression)
	result, found := cached.(compilation)
	if !found {
		result.program, result.err = compile(expression)
		programs.Add(expression, result)
	}
	return result.program, result.err
}

func compile(expression string) (cel.Program, error) {
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	ast, issues := env.Compile(expression)
	if issues.Err() != nil {
		return nil, describeIssue(issues.Errors()[0])
	}
	if output := ast.OutputType(); !output.IsExactType(cel.BoolType) && !output.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("%s must give true or false, but gives %s", annotation, output)
	}
	return env.Program(ast, cel.CostLimit(maxExpressionCost))
}

// describeIssue leaves out what CEL quotes, because the expression of a Secret
// may hold one of its values.
func describeIssue(issue *cel.Error) error {
	cause, _, _ := strings.Cut(issue.Message, "'")
	for _, dangling := range []string{" to ", " for ", " at: ", " "} {
		cause = strings.TrimSuffix(cause, dangling)
	}
	return fmt.Errorf("%s is not valid CEL over self: line %d, column %d: %s",
		annotation, max(issue.Location.Line(), 1), max(issue.Location.Column(), 0)+1, cause)
}

// checkExpression says why the object is unhealthy, or why that cannot be told.
func checkExpression(expression string, object fields, kind schema.GroupKind) (unhealthy, failure string) {
	program, err := programFor(expression)
	if err != nil {
		return "", err.Error()
	}
	if object.child("status").numberOr("observedGeneration", object.generation()) < object.generation() {
		return notObserved, ""
	}
	result, _, err := program.Eval(map[string]any{"self": map[string]any(object)})
	if err != nil {
		return describeFailure(err, kind)
	}
	healthy, isBool := result.Value().(bool)
	if !isBool {
		return "", fmt.Sprintf("%s must give true or false, but gives %s", annotation, result.Type().TypeName())
	}
	return when(!healthy, annotation+" is false"), ""
}

func describeFailure(err error, kind schema.GroupKind) (unhealthy, failure string) {
	var cancelled interpreter.EvalCancelledError
	switch message := err.Error(); {
	case errors.As(err, &cancelled):
		return "", fmt.Sprintf("%s costs more than the limit of %d; simplify it", annotation, maxExpressionCost)
	// CEL exports no type for these. A status that is not yet written is no fault of the rule.
	case strings.HasPrefix(message, "no such key"), strings.HasPrefix(message, "index out of bounds"):
		return annotation + " reads a field that is not set", ""
	case kind == schema.GroupKind{Kind: "Secret"}:
		return "", annotation + " failed; the cause is withheld because it may quote the Secret"
	default:
		return "", fmt.Sprintf("%s failed: %.200s", annotation, message)
	}
}
