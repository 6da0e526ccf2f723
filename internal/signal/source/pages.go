package source

import (
	"bytes"
	"encoding/json"
	"errors"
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

// pagingSections are the objects in a reply that are about its pages, by plainName.
var pagingSections = []string{"metadata", "meta", "links", "pagination", "paging", "page", "pageinfo", "responsemetadata"}

var punctuation = strings.NewReplacer("_", "", "-", "", "@", "", ".", "")

// plainName is the same for nextPage, next_page and the like.
func plainName(field string) string { return punctuation.Replace(strings.ToLower(field)) }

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
			if startsWith(value, '[') || (startsWith(value, '{') && !slices.Contains(pagingSections, plainName(name))) {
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
