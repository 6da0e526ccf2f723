package release

import (
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

var (
	keyName     = regexp.MustCompile(`^([a-z]+\.)?(holdfast\.dev|login-protector\.cybozu\.io)/[\w.-]*$`)
	apiVersion  = regexp.MustCompile(`/v\d\w*$`)
	constructor = regexp.MustCompile(`^New(Counter|Gauge|Histogram|Summary)(Vec|Func)?$`)
	typeComment = regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)$`)
)

// addMetricsAndKeys reads the source, because the operator serves a metric only once it has a cluster and
// a series to report. It finds a declaration in whichever package it is, but cannot tell that it is used.
func (s Surface) addMetricsAndKeys(m *module) error {
	var errs []error
	for path := range m.files {
		src, err := m.parse(path)
		if err != nil {
			return err
		}
		s.addConstants(src)
		for _, call := range all[*ast.CallExpr](src) {
			if err := s.addMetric(src, call); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", m.positions.Position(call.Pos()), err))
			}
		}
	}
	return errors.Join(errs...)
}

// addConstants finds keys, and the metrics that the tracker writes as text.
func (s Surface) addConstants(src *source) {
	for expr := range src.Types {
		text, _ := src.text(expr)
		if keyName.MatchString(text) && !apiVersion.MatchString(text) && text != "holdfast.dev/" {
			s["key "+text] = ""
		}
		for _, match := range typeComment.FindAllStringSubmatch(text, -1) {
			s["metric "+match[1]] = match[2]
		}
	}
}

// addMetric adds what a call declares, if it is to one of the Prometheus client's constructors.
func (s Surface) addMetric(src *source, call *ast.CallExpr) error {
	var name, labels ast.Expr
	var kind string
	function := lastName(call.Fun).Name
	if match := constructor.FindStringSubmatch(function); match != nil && len(call.Args) > 0 {
		name, kind = option(call.Args[0], "Name"), strings.ToLower(match[1])
		if match[2] == "Vec" {
			labels = call.Args[1]
		}
	} else if function == "NewDesc" && len(call.Args) == 4 {
		name, kind, labels = call.Args[0], src.kindOfDesc(call), call.Args[2]
	} else {
		return nil
	}

	names := src.values(name)
	labelNames, known := src.labels(labels)
	if len(names) == 0 || kind == "" || !known {
		return errors.New("cannot read this metric: give its name and labels as constants, and pass a Desc straight to MustNewConstMetric")
	}
	for _, name := range names {
		s["metric "+name] = strings.Join(append([]string{kind}, labelNames...), " ")
	}
	return nil
}

// option returns a field of a struct literal, or nil.
func option(expr ast.Expr, name string) ast.Expr {
	if literal, ok := expr.(*ast.CompositeLit); ok {
		for _, element := range literal.Elts {
			if pair, ok := element.(*ast.KeyValueExpr); ok && lastName(pair.Key).Name == name {
				return pair.Value
			}
		}
	}
	return nil
}

// labels returns the names in a slice literal. They are sorted, since a query does not depend on their order.
func (src *source) labels(expr ast.Expr) (names []string, known bool) {
	literal, ok := expr.(*ast.CompositeLit)
	if !ok {
		return nil, expr == nil || lastName(expr).Name == "nil"
	}
	for _, element := range literal.Elts {
		name, ok := src.text(element)
		if !ok {
			return nil, false
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names, true
}

// values returns the value of a constant. For a parameter of a helper, it returns the constant that each caller passes.
func (src *source) values(expr ast.Expr) (values []string) {
	if text, ok := src.text(expr); ok {
		return []string{text}
	}
	for _, call := range all[*ast.CallExpr](src) {
		callee, ok := src.Uses[lastName(call.Fun)].(*types.Func)
		if !ok {
			continue
		}
		i := slices.Index(slices.Collect(callee.Signature().Params().Variables()), asVar(src.Uses[lastName(expr)]))
		if i >= 0 && i < len(call.Args) {
			if text, ok := src.text(call.Args[i]); ok {
				values = append(values, text)
			}
		}
	}
	return values
}

func asVar(object types.Object) *types.Var {
	v, _ := object.(*types.Var)
	return v
}

// kindOfDesc finds the variable that holds a Desc, and returns the type of the samples that are made with it.
func (src *source) kindOfDesc(desc *ast.CallExpr) string {
	for _, spec := range all[*ast.ValueSpec](src) {
		i := slices.Index(spec.Values, ast.Expr(desc))
		if i < 0 {
			continue
		}
		for _, call := range all[*ast.CallExpr](src) {
			if strings.HasSuffix(lastName(call.Fun).Name, "NewConstMetric") && src.Uses[lastName(call.Args[0])] == src.Defs[spec.Names[i]] {
				return strings.ToLower(strings.TrimSuffix(lastName(call.Args[1]).Name, "Value"))
			}
		}
	}
	return ""
}
