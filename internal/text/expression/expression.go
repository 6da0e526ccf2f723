// Package expression evaluates a user's CEL expression over an HTTP reply, under a limit on its cost.
package expression

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/holdfast-operator/holdfast/internal/text/plaintext"
)

// maxCause bounds an error, which may quote the expression.
const maxCause = 200

// The library's string extensions are left out: one call of replace can make gigabytes of a small reply.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("body", cel.DynType), cel.Variable("status", cel.IntType), cel.Variable("now", cel.TimestampType),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), cel.ASTValidators(boundedSteps{}),
	)
})

// Reply is what an expression sees.
type Reply struct {
	// Body is decoded if it is JSON, and is otherwise a string.
	Body   []byte
	Status int
	Now    time.Time
}

// Expression is safe for concurrent use.
type Expression struct {
	text    string
	program cel.Program
	maxCost uint64
	// ReadsBody and ReadsStatus say which parts of a reply the expression mentions.
	ReadsBody, ReadsStatus bool
}

// CompileBool checks an expression that must give true or false. An error names the line and column.
func CompileBool(text string, maxCost uint64) (*Expression, error) {
	return compile(environment, text, maxCost, "true or false", cel.BoolType)
}

// compile accepts a result of one of the given types, or one whose type depends on the reply.
func compile(newEnv func() (*cel.Env, error), text string, maxCost uint64, wanted string, results ...*cel.Type) (*Expression, error) {
	env, err := newEnv()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("line %d, column %d: %s", max(first.Location.Line(), 1), max(first.Location.Column(), 0)+1, plaintext.Line(first.Message, maxCause))
	}
	if result := tree.OutputType(); !slices.ContainsFunc(append(results, cel.DynType), result.IsExactType) {
		return nil, fmt.Errorf("line 1, column 1: the result is of type %s, not %s", result, wanted)
	}
	e := &Expression{text: text, maxCost: maxCost}
	for id, reference := range tree.NativeRep().ReferenceMap() {
		e.ReadsBody = e.ReadsBody || reference.Name == "body"
		// A macro's own variable may have the same name, but it comes from the body and so is not typed.
		e.ReadsStatus = e.ReadsStatus || reference.Name == "status" && tree.NativeRep().GetType(id).IsExactType(cel.IntType)
	}
	e.program, err = env.Program(tree, cel.CostLimit(maxCost), cel.CostTracking(sizeCost{maxCost}),
		cel.InterruptCheckFrequency(1), cel.OptimizeRegex(interpreter.MatchesRegexOptimization))
	return e, err
}

// Bool evaluates the expression. An error never quotes the reply.
func (e *Expression) Bool(ctx context.Context, reply Reply) (bool, error) {
	value, err := e.eval(ctx, reply)
	if err != nil {
		return false, err
	}
	result, ok := value.Value().(bool)
	if !ok {
		return false, fmt.Errorf("the result is of type %s, not true or false", value.Type().TypeName())
	}
	return result, nil
}

func (e *Expression) eval(ctx context.Context, reply Reply) (ref.Val, error) {
	var body any // CEL takes whatever shape the reply has.
	if json.Unmarshal(reply.Body, &body) != nil {
		body = strings.TrimSpace(string(reply.Body))
	}
	value, _, err := e.program.ContextEval(ctx, map[string]any{"body": body, "status": reply.Status, "now": reply.Now})
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		return nil, fmt.Errorf("it costs more than the limit of %d on this reply", e.maxCost)
	} else if err != nil {
		return nil, cmp.Or(context.Cause(ctx), errors.New(e.withoutValues(err.Error())))
	}
	return value, nil
}

// withoutValues keeps of the library's message only what cannot have come from the reply.
func (e *Expression) withoutValues(message string) string {
	kind, detail, _ := strings.Cut(message, ": ")
	switch {
	case kind == "no such key" && strings.Contains(e.text, detail):
		return plaintext.Line(message, maxCause)
	case slices.Contains([]string{"no such key", "no such overload", "index out of bounds", "division by zero", "integer overflow"}, kind):
		return kind
	case strings.HasPrefix(kind, "type conversion error"):
		return "a value cannot be converted"
	}
	return "a value is not of the kind that the expression needs"
}
