package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

var (
	link    = regexp.MustCompile(`<([^>]*)>([^<]*)`)
	relNext = regexp.MustCompile(`(?i);\s*rel\s*=\s*("([^"]*\s)?next(\s[^"]*)?"|next\s*([;,]|$))`)
)

// nextLink returns the target of a Link header with rel=next, or "".
func nextLink(header http.Header) string {
	for _, match := range link.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		if relNext.MatchString(match[2]) {
			return match[1]
		}
	}
	return ""
}

// pageHeaders announce a further page without saying where it is.
var pageHeaders = []string{"X-Next-Page", "X-Ms-Continuationtoken", "X-Ms-Continuation"}

// These are the fields by which well-known APIs announce a further page, in lower case and without punctuation.
var (
	tokenFields = []string{
		"nextpage", "nextpagetoken", "nextpageurl", "nexttoken", "nextlink", "odatanextlink", "nextcursor", "nextmarker", "nexturl",
		"continuationtoken", "hasmore", "hasnext", "hasnextpage", "istruncated",
	}
	lastPageFields = []string{"islast", "islastpage"}
	// Inside one of pagingSections, the plain words of sectionFields mean the same.
	pagingSections = []string{"metadata", "meta", "links", "pagination", "paging", "pageinfo", "responsemetadata"}
	sectionFields  = []string{"next", "continue"}

	punctuation = strings.NewReplacer("_", "", "-", "", "@", "", ".", "")
	emptyValues = []string{"null", "false", "0", `""`, "{}", "[]"}
	urlValue    = regexp.MustCompile(`^"(https?:|\\?/|\?)`)
)

// furtherPageField returns the field of a JSON reply that announces a further page, or "". It returns only our own
// spelling of the name, so that nothing of the reply is repeated.
func furtherPageField(body json.RawMessage) string { return furtherPageIn(body, 0) }

func furtherPageIn(body json.RawMessage, depth int) string {
	var fields map[string]json.RawMessage
	if depth > 2 || !startsWith(body, '{') || json.Unmarshal(body, &fields) != nil {
		return ""
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		name, value := punctuation.Replace(strings.ToLower(key)), fields[key]
		switch {
		case slices.Contains(lastPageFields, name) && string(value) == "false":
			return name
		case len(value) <= len("false") && slices.Contains(emptyValues, string(value)):
		case slices.Contains(tokenFields, name), depth > 0 && slices.Contains(sectionFields, name),
			name == "more" && string(value) == "true", name == "next" && urlValue.Match(value):
			return name
		case slices.Contains(pagingSections, name):
			if inner := furtherPageIn(value, depth+1); inner != "" {
				return name + "." + inner
			}
		}
	}
	return ""
}

func startsWith(value json.RawMessage, delimiter byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(value), []byte{delimiter})
}

// maxJoinDepth bounds the work of joinPages, which decodes each level again.
const maxJoinDepth = 4

var errPagesDiffer = errors.New("its pages are not all JSON lists, or all JSON objects with their lists near the top")

// joinPages concatenates lists, and joins objects field by field. Any other value is that of the last page, and a
// field that the last page lacks is kept only if it has items. So no mention of a further page is left.
func joinPages(pages []json.RawMessage, depth int) (json.RawMessage, error) {
	allStartWith := func(delimiter byte) bool {
		return !slices.ContainsFunc(pages, func(page json.RawMessage) bool { return !startsWith(page, delimiter) })
	}
	switch {
	case allStartWith('['):
		items := []json.RawMessage{}
		for _, page := range pages {
			var more []json.RawMessage
			if json.Unmarshal(page, &more) != nil {
				return nil, errPagesDiffer
			}
			items = append(items, more...)
		}
		return json.Marshal(items)
	case allStartWith('{') && depth < maxJoinDepth:
		return joinObjects(pages, depth)
	}
	return nil, errPagesDiffer
}

func joinObjects(pages []json.RawMessage, depth int) (_ json.RawMessage, err error) {
	var joined map[string]json.RawMessage
	nested := map[string][]json.RawMessage{}
	for _, page := range pages {
		if joined = nil; json.Unmarshal(page, &joined) != nil {
			return nil, errPagesDiffer
		}
		for name, value := range joined {
			if startsWith(value, '[') || (startsWith(value, '{') && !slices.Contains(pagingSections, punctuation.Replace(strings.ToLower(name)))) {
				nested[name] = append(nested[name], value)
			}
		}
	}
	for name, values := range nested {
		if joined[name], err = joinPages(values, depth+1); err != nil {
			return nil, err
		}
	}
	return json.Marshal(joined)
}
