package source

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// maxPagingDepth reaches the pageInfo of a GraphQL reply.
const maxPagingDepth = 5

// These are the fields by which well-known APIs announce a further page, by plainName.
var (
	tokenFields = []string{
		"nextpage", "nextpagetoken", "nextpageurl", "nexttoken", "nextlink", "odatanextlink", "nextcursor", "nextmarker", "nexturl",
		"nextoffset", "continuationtoken", "hasmore", "hasnext", "hasnextpage", "istruncated",
	}
	lastPageFields = []string{"islast", "islastpage"}
	// Inside one of pagingSections, these plain words mean the same.
	sectionFields = []string{"next", "continue", "after"}

	emptyValues = []string{"null", "false", "0", `""`, "{}", "[]"}
	// Beside a list, the field next is a URL, a cursor or a page's number, unless it is a date.
	cursorValue, dateValue = regexp.MustCompile(`^["\d]`), regexp.MustCompile(`^"\d{4}-\d\d-\d\d`)
)

// furtherPageField returns the field of a JSON reply that announces a further page, or "". It returns only our own
// spelling of the name, so that nothing of the reply is repeated.
func furtherPageField(body json.RawMessage) string { return furtherPageIn(body, 0, false) }

func furtherPageIn(body json.RawMessage, depth int, inSection bool) string {
	var fields map[string]json.RawMessage
	if depth > maxPagingDepth || !startsWith(body, '{') || json.Unmarshal(body, &fields) != nil {
		return ""
	}
	hasList := slices.ContainsFunc(slices.Collect(maps.Values(fields)), func(value json.RawMessage) bool { return startsWith(value, '[') })
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		name, value := plainName(key), fields[key]
		switch {
		case slices.Contains(lastPageFields, name) && string(value) == "false":
			return name
		case len(value) <= len("false") && slices.Contains(emptyValues, string(value)):
		case slices.Contains(tokenFields, name), inSection && slices.Contains(sectionFields, name), name == "links" && linksToNext(value),
			name == "more" && string(value) == "true", name == "next" && hasList && cursorValue.Match(value) && !dateValue.Match(value):
			return name
		default:
			section := slices.Contains(pagingSections, name)
			if inner := furtherPageIn(value, depth+1, section); inner != "" && section {
				return name + "." + inner
			} else if inner != "" {
				return inner
			}
		}
	}
	return ""
}

func linksToNext(value json.RawMessage) bool {
	var links []struct{ Rel, Relation string }
	_ = json.Unmarshal(value, &links) // What has another shape is no such list.
	return slices.ContainsFunc(links, func(l struct{ Rel, Relation string }) bool { return l.Rel == "next" || l.Relation == "next" })
}

// partialField returns the field by which a reply with HTTP 200 says that some of its source has failed, or "".
func partialField(body json.RawMessage) string {
	var reply struct {
		IsPartial         bool // VictoriaMetrics
		IncompleteResults bool `json:"incomplete_results"` // GitHub's search
		Status            string
		Warnings          []string // Prometheus and Thanos
		Data              *struct{}
		Errors            []struct{} // GraphQL
	}
	if startsWith(body, '{') {
		_ = json.Unmarshal(body, &reply) // A field of another type is not one of these.
	}
	switch {
	case reply.IsPartial:
		return "isPartial"
	case reply.IncompleteResults:
		return "incomplete_results"
	// Prometheus also puts remarks on the query itself there.
	case reply.Status == "success" && slices.ContainsFunc(reply.Warnings, func(w string) bool { return !strings.HasPrefix(w, "PromQL ") }):
		return "warnings"
	case reply.Data != nil && len(reply.Errors) > 0:
		return "errors"
	}
	return ""
}
