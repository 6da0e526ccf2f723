package expression

import (
	"regexp"
	"regexp/syntax"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// CEL charges for a step after it has run, and charges 1 where it does not know the types, as for anything in a
// reply. A short expression could double a value forty times within any limit. So steps are charged by size,
// and what could make one step far larger than its input is refused.
const (
	bytesPerUnit = 10
	// maxPatternSize is in instructions, each of which may run for every byte of the text.
	maxPatternSize = 100
)

var wideClass = regexp.MustCompile(`[^[:ascii:]]|\\[pP]|\\x\{`)

// sizeCost is the interpreter.ActualCostEstimator. It measures no further than limit.
type sizeCost struct{ limit uint64 }

func (c sizeCost) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	cost := 1 + textCost(result)
	for i, arg := range args {
		switch {
		case function == operators.Equals, function == operators.NotEquals, function == operators.In, function == operators.Add && i > 0:
			cost += c.deep(arg, 0)
		case function == overloads.Matches:
			cost += 3 * textCost(arg)
		default:
			cost += textCost(arg)
		}
	}
	return &cost
}

func textCost(value ref.Val) uint64 {
	switch text := value.(type) {
	case types.String:
		return uint64(len(text)) / bytesPerUnit
	case types.Bytes:
		return uint64(len(text)) / bytesPerUnit
	}
	return 0
}

// deep adds to sum what it costs to go through all of value.
func (c sizeCost) deep(value ref.Val, sum uint64) uint64 {
	if optional, ok := value.(*types.Optional); ok && optional.HasValue() {
		return c.deep(optional.GetValue(), sum)
	}
	items, ok := value.(traits.Iterable)
	if !ok {
		return sum + textCost(value)
	}
	for it := items.Iterator(); it.HasNext() == types.True && sum <= c.limit; {
		item := it.Next()
		if entries, isMap := value.(traits.Mapper); isMap {
			sum = c.deep(entries.Get(item), sum)
		}
		sum = c.deep(item, sum+1)
	}
	return sum
}

// boundedSteps is the cel.ASTValidator.
type boundedSteps struct{}

func (boundedSteps) Name() string { return "holdfast.boundedSteps" }

func (boundedSteps) Validate(_ *cel.Env, _ cel.ValidatorConfig, tree *ast.AST, issues *cel.Issues) {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.CallKind:
			if call := e.AsCall(); call.FunctionName() == overloads.Matches {
				checkPattern(call.Args()[len(call.Args())-1], issues)
			}
		case ast.ListKind:
			checkItems(e.AsList().Elements(), issues)
		case ast.MapKind:
			var items []ast.Expr
			for _, entry := range e.AsMap().Entries() {
				items = append(items, entry.AsMapEntry().Value())
			}
			checkItems(items, issues)
		case ast.StructKind:
			issues.ReportErrorAtID(e.ID(), "messages cannot be built")
		default:
		}
	}))
}

func checkItems(items []ast.Expr, issues *cel.Issues) {
	computed := 0
	for _, item := range items {
		if item.Kind() != ast.LiteralKind {
			if computed++; computed == 2 {
				issues.ReportErrorAtID(item.ID(), "only one item of a list or map may be computed; join lists with +")
			}
		}
	}
}

func checkPattern(pattern ast.Expr, issues *cel.Issues) {
	text, literal := pattern.AsLiteral().(types.String)
	if !literal {
		issues.ReportErrorAtID(pattern.ID(), "the pattern must be a quoted string")
		return
	}
	// Folding the case of a wide range takes milliseconds, and makes a single instruction.
	if wideClass.MatchString(string(text)) {
		issues.ReportErrorAtID(pattern.ID(), "the pattern must be ASCII, with no Unicode class")
		return
	}
	parsed, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		issues.ReportErrorAtID(pattern.ID(), "%v", err)
	} else if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxPatternSize {
		issues.ReportErrorAtID(pattern.ID(), "the pattern is too large")
	}
}
