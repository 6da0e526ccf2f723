package settingsfile

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/holdfast-operator/holdfast/internal/text/yamlfile"
)

const (
	day                 = 24 * 60 * 60
	leastRate, mostRate = 1.0 / day, 1e6
)

var (
	// The limits on digits keep a tiny rate from being rounded to 0, which would lift the limit.
	rateSyntax = regexp.MustCompile(`^((?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)(?: */ *([1-9]\d{0,5})?([smhd]))?$`)
	octal      = regexp.MustCompile(`^0\d`)
	seconds    = map[string]float64{"": 1, "s": 1, "m": 60, "h": 60 * 60, "d": day}
)

// Rate is a number of events a second, where 0 is no limit. It may be written as quotas are: 600/m or 300/15m.
func Rate(name string, field *float64, def float64, description string) Key {
	allowed := fmt.Sprintf("a rate from %s to %s, or 0 for no limit", formatRate(leastRate), formatRate(mostRate))
	return Scalar(name, field, def, description, allowed, parseRate, formatRate)
}

func parseRate(text string) (float64, error) {
	match := rateSyntax.FindStringSubmatch(strings.TrimPrefix(text, "-"))
	if match == nil {
		return 0, fmt.Errorf("%s is not a rate: write a number a second, such as 10 or 0.5, or add a period, as in 600/m, 5000/h or 300/15m", yamlfile.Quote(text))
	}
	// The syntax admits only numbers that parse.
	count, _ := strconv.ParseFloat(match[1], 64)
	periods, _ := strconv.ParseFloat(cmp.Or(match[2], "1"), 64)
	rate := count / (periods * seconds[match[3]])
	switch {
	case strings.HasPrefix(text, "-") || rate > mostRate || (rate != 0 && rate < leastRate):
		return 0, fmt.Errorf("%s is out of range", yamlfile.Quote(text))
	case rate != 0 && octal.MatchString(text):
		return 0, errOctal(text)
	}
	return rate, nil
}

// formatRate uses the shortest period in which the rate is a whole number.
func formatRate(rate float64) string {
	if rate == 0 {
		return "0"
	}
	for _, unit := range []string{"s", "m", "h", "d"} {
		if count := math.Round(rate * seconds[unit]); count/seconds[unit] == rate {
			return strconv.FormatFloat(count, 'f', -1, 64) + "/" + unit
		}
	}
	return strconv.FormatFloat(rate, 'f', -1, 64) + "/s"
}
