package providerapi

import "context"

const (
	maxPages     = 10_000
	maxInstances = 100_000
)

// ListAll returns every instance of the cluster, or an error and none. An instance that appears on
// several pages is returned once, as last seen. A listing is not a snapshot: it may miss an instance
// that was created meanwhile.
func ListAll(ctx context.Context, provider Provider, cluster string) ([]Instance, error) {
	return ListPages(func(pageToken string) (Page, error) { return provider.List(ctx, cluster, pageToken) })
}

// ListPages is ListAll for any source of pages.
func ListPages(next func(pageToken string) (Page, error)) ([]Instance, error) {
	type identity struct{ id, machine string }
	var (
		all    []Instance
		token  string
		index  = map[identity]int{}
		tokens = map[string]bool{}
	)
	for range maxPages {
		page, err := next(token)
		if err != nil {
			return nil, err
		}
		for _, instance := range page.Instances {
			key := identity{instance.ID, instance.Machine.UID}
			if at, seen := index[key]; seen {
				all[at] = instance
				continue
			}
			index[key] = len(all)
			all = append(all, instance)
		}
		switch token = page.NextPageToken; {
		case len(all) > maxInstances:
			return nil, Errorf(CodeInternal, "the listing has more than %d instances", maxInstances)
		case token == "":
			return all, nil
		case tokens[token]:
			return nil, Errorf(CodeInternal, "the provider repeated a page token, so its listing would never end")
		}
		tokens[token] = true
	}
	return nil, Errorf(CodeInternal, "the listing has more than %d pages", maxPages)
}
