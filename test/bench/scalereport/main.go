// Command scalereport copies the output of BenchmarkScale from stdin to stdout, and then rewrites the
// table in docs/reference/performance.md and the plot beside it. Run it from the top of the checkout.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	pagePath, plotPath = "docs/reference/performance.md", "docs/reference/performance.svg"
	begin, end         = "<!-- scale:begin -->\n", "<!-- scale:end -->"
)

var resultLine = regexp.MustCompile(`(?m)^BenchmarkScale/(\w+/\w+)(?:-\d+)?\s+\d+\s+(.*)$`)

// results holds each figure under "row unit", and remembers the keys that were asked for but are missing.
type results struct {
	values  map[string]float64
	missing []string
}

func (r *results) get(key string) float64 {
	value, found := r.values[key]
	if !found && !slices.Contains(r.missing, key) {
		r.missing = append(r.missing, key)
	}
	return value
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("scalereport: ", err)
	}
}

func run() error {
	output, err := io.ReadAll(io.TeeReader(os.Stdin, os.Stdout))
	if err != nil {
		return err
	}
	r := &results{values: map[string]float64{}}
	for _, line := range resultLine.FindAllStringSubmatch(string(output), -1) {
		fields := strings.Fields(line[2])
		for i := 0; i+1 < len(fields); i += 2 {
			if r.values[line[1]+" "+fields[i+1]], err = strconv.ParseFloat(fields[i], 64); err != nil {
				return fmt.Errorf("row %s: %w", line[1], err)
			}
		}
	}
	markdown, svg := table(r), plot(r)
	if len(r.missing) > 0 {
		return fmt.Errorf("nothing was written, because the run lacks: %s", strings.Join(r.missing, ", "))
	}
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return err
	}
	head, rest, _ := strings.Cut(string(page), begin)
	_, tail, found := strings.Cut(rest, end)
	if !found {
		return errors.New(pagePath + " lacks the comments scale:begin and scale:end")
	}
	//nolint:gosec // These are public pages.
	return errors.Join(os.WriteFile(pagePath, []byte(head+begin+markdown+end+tail), 0o644), os.WriteFile(plotPath, []byte(svg), 0o644))
}

func table(r *results) string {
	g := r.get
	var out strings.Builder
	out.WriteString("| Work | Target | holdfast | Met | Baseline |\n|---|---|---|---|---|\n")
	row := func(work, target, ours string, met bool, baseline string) {
		fmt.Fprintf(&out, "| %s | %s | %s | %s | %s |\n", work, target, ours, map[bool]string{true: "yes", false: "**no**"}[met], baseline)
	}
	f := fmt.Sprintf
	baselineSweep := func(row string) string {
		if g(row+" polled") < g(row+" pods") {
			return f("cut off at %.1f s, after %.0f pods", g(row+" sweep-s"), g(row+" polled"))
		}
		return f("%.1f s", g(row+" sweep-s"))
	}
	hung := func(row string) string {
		return f("at least %.0f polls each in %.0f s; longest gap %.2f s", g(row+" fewest-polls"), g(row+" window-s"), g(row+" longest-gap-s"))
	}
	memory := func(row string) string {
		return f("%.1f MiB, %.0f of them the mapped binary", g(row+" rss-MiB"), g(row+" file-MiB"))
	}

	sweep, rss, logins, plain := g("holdfast/sweep sweep-s"), g("holdfast/sweep rss-MiB"), g("holdfast/logins logins-s"), g("plain/logins logins-s")
	row("One sweep of 1,000 pods", "0.5 s", f("%.2f s; slowest %.2f s", sweep, g("holdfast/sweep slowest-s")), sweep <= 0.5, baselineSweep("baseline/sweep"))
	row("The same with 100 trackers hung", "healthy pods polled in every 2 s sweep", hung("holdfast/hung"),
		g("holdfast/hung fewest-polls") >= float64(int(g("holdfast/hung window-s")/2)) && g("holdfast/hung longest-gap-s") < 3, hung("baseline/hung"))
	row("1,000 logins at once, until all have PDBs", "10 s", f("%.1f s; slowest %.1f s", logins, g("holdfast/logins slowest-s")), logins <= 10,
		f("cut off at %.1f s, after %.0f PDBs", g("baseline/logins logins-s"), g("baseline/logins budgets")))
	row("The same against a plain client that creates the PDBs", "1.5 times", f("%.2f times %.1f s", logins/plain, plain), logins <= 1.5*plain, "")
	seen := g("holdfast/logins seen-s")
	row("The same without the wait for the next sweep", "1.5 times", f("%.2f times", seen/plain), seen <= 1.5*plain, "")
	written, plainWritten := g("holdfast/logins written-s"), g("plain/logins written-s")
	row("From the logins to the last of their writes, against a plain client", "1.5 times",
		f("%.2f times %.1f s; %.2f writes a login", written/plainWritten, plainWritten, g("holdfast/logins writes/login")), written <= 1.5*plainWritten, "")
	row("RSS with 1,000 pods, none held", "75 MiB", memory("holdfast/sweep"), rss <= 75, memory("baseline/sweep"))
	row("RSS with 1,000 pods, just after all log in", "75 MiB", memory("holdfast/held"), g("holdfast/held rss-MiB") <= 75, "")
	pods, largeSweep, largeRSS := g("holdfast/large pods"), g("holdfast/large sweep-s"), g("holdfast/large rss-MiB")
	factor := 1.1 * pods / 1000
	row(f("One sweep of %.0f pods", pods), f("%.3g times that of 1,000", factor), f("%.2f s, %.1f times", largeSweep, largeSweep/sweep), largeSweep <= factor*sweep, baselineSweep("baseline/large"))
	row(f("RSS with %.0f pods", pods), f("%.3g times that with 1,000", factor), f("%.0f MiB, %.1f times", largeRSS, largeRSS/rss), largeRSS <= factor*rss, f("%.0f MiB", g("baseline/large rss-MiB")))
	row(f("Idle for %.0f s", g("both/idle window-s")), "no write but the leader lease", f("%.0f writes, and %.0f to the lease; %.2f cores", g("both/idle writes"), g("both/idle lease-writes"), g("both/idle cores")),
		g("both/idle writes") == 0, f("%.0f writes", g("both/idle baseline-writes")))
	return out.String()
}
