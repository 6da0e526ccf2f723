package operatorproc

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Metrics maps each series, spelled as on /metrics (`name{label="value"}`), to
// its value.
type Metrics map[string]float64

// Metrics scrapes the operator.
func (o *Operator) Metrics(ctx context.Context) (Metrics, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, o.MetricsURL+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", req.URL, resp.Status, text)
	}
	return parseMetrics(string(text))
}

func parseMetrics(text string) (Metrics, error) {
	metrics := Metrics{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		split := strings.LastIndexByte(line, ' ')
		if split < 0 || line[0] == '#' {
			continue
		}
		value, err := strconv.ParseFloat(line[split+1:], 64)
		if err != nil {
			return nil, fmt.Errorf("metric %q: %w", line, err)
		}
		metrics[line[:split]] = value
	}
	return metrics, nil
}

// Select returns the series called name that have all the given labels, each
// written as `namespace="default"`.
func (m Metrics) Select(name string, labels ...string) Metrics {
	selected := Metrics{}
	for series, value := range m {
		seriesName, rest, _ := strings.Cut(series, "{")
		lacks := func(label string) bool { return !strings.Contains(","+rest, ","+label) }
		if seriesName == name && !slices.ContainsFunc(labels, lacks) {
			selected[series] = value
		}
	}
	return selected
}

// Sum adds up all values.
func (m Metrics) Sum() float64 {
	var sum float64
	for _, value := range m {
		sum += value
	}
	return sum
}
