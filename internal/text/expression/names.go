package expression

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
)

const boolOrNames = "true, false or a list of names"

// A name often has to be cut out of something else, such as a host and port, so these expressions get the string
// extensions whose work is in proportion to their input.
var namesEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	// By default has() and ?. find nothing in a string or null, so an error message would pass for an empty answer.
	return env.Extend(ext.Strings(ext.StringsVersion(0)), cel.ASTValidators(linearStrings{}), cel.EnableErrorOnBadPresenceTest(true))
})

// linearStrings is the cel.ASTValidator that refuses the other extensions.
type linearStrings struct{}

func (linearStrings) Name() string { return "holdfast.linearStrings" }

func (linearStrings) Validate(_ *cel.Env, _ cel.ValidatorConfig, tree *ast.AST, issues *cel.Issues) {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if name := e.AsCall().FunctionName(); slices.Contains([]string{"replace", "join", "indexOf", "lastIndexOf"}, name) {
			issues.ReportErrorAtID(e.ID(), "%s is not available, because its cost has no bound; split and substring are", name)
		}
	}))
}

// CompileNames is CompileBool for an expression that may also give a list of strings, or a list of such lists.
func CompileNames(text string, maxCost uint64) (*Expression, error) {
	texts, values := cel.ListType(cel.StringType), cel.ListType(cel.DynType)
	return compile(namesEnvironment, text, maxCost, boolOrNames, cel.BoolType, texts, values, cel.ListType(texts), cel.ListType(values))
}

// Names evaluates the expression to true, false or a list. An error never quotes the reply.
func (e *Expression) Names(ctx context.Context, reply Reply) (all bool, names []string, err error) {
	value, err := e.eval(ctx, reply)
	if err != nil {
		return false, nil, err
	}
	switch result := value.(type) {
	case types.Bool:
		return bool(result), nil, nil
	case traits.Lister:
		names, err = appendNames(nil, result, true)
		return false, names, err
	}
	return false, nil, fmt.Errorf("the result is of type %s, not %s", value.Type().TypeName(), boolOrNames)
}

func appendNames(names []string, list traits.Lister, outermost bool) (_ []string, err error) {
	for it := list.Iterator(); it.HasNext() == types.True; {
		item := it.Next()
		if inner, isList := item.(traits.Lister); isList && outermost {
			if names, err = appendNames(names, inner, false); err != nil {
				return nil, err
			}
			continue
		}
		name, isText := item.(types.String)
		if !isText {
			return nil, fmt.Errorf("item %d of the result is of type %s, not a name", len(names)+1, item.Type().TypeName())
		}
		names = append(names, string(name))
	}
	return names, nil
}
