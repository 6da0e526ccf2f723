package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"golang.org/x/sync/errgroup"
)

type rule struct {
	name  string
	check func(context.Context) error
}

func (s *suite) rules() []rule {
	rules := []rule{
		{"an unknown instance is NotFound", s.unknown},
		{"a new cluster has an empty list", func(ctx context.Context) error { return s.lists(ctx, s.cluster, nil) }},
		{"every call needs the token", s.token},
		{"a malformed create is Invalid", s.malformed},
	}
	if len(s.BadConfig) > 0 {
		rules = append(rules, rule{"a bad config is Invalid", s.badConfig})
	}
	return append(rules, []rule{
		{"a new instance is visible at once", s.visible},
		{"a repeated create returns the same instance", s.repeated},
		{"concurrent creates launch one instance", s.concurrent},
		{"clusters are separate", s.separate},
		{"the pages hold every instance", s.complete},
		{"an instance comes to run", s.runs},
		{"delete ends one instance and can be repeated", s.deletes},
		{"a late create does not launch again", s.late},
	}...)
}

func (s *suite) lists(ctx context.Context, cluster string, want map[string]string) error {
	got, err := s.live(ctx, cluster)
	if err == nil && !maps.Equal(got, want) {
		err = fmt.Errorf("the listing's live instances, as ID:Machine, are %v; want %v", got, want)
	}
	return err
}

// same makes a call that has to return the first instance.
func (s *suite) same(ctx context.Context, method string) (instance, error) {
	got, err := s.call(ctx, method, s.cluster, s.uid)
	if err == nil && got.ID != s.first.ID {
		err = fmt.Errorf("%s returned the instance %s; want %s", method, got.ID, s.first.ID)
	}
	return got, err
}

func (s *suite) unknown(ctx context.Context) error {
	return errors.Join(s.absent(ctx, http.MethodGet, s.cluster, s.uid), s.absent(ctx, http.MethodDelete, s.cluster, s.uid))
}

func (s *suite) token(ctx context.Context) error {
	path := instancePath(s.cluster, s.uid)
	for _, token := range []string{"", s.Token + "x", s.Token[:len(s.Token)/2]} {
		if err := errors.Join(
			s.refused(ctx, http.MethodGet, listPath(s.cluster), token, nil, http.StatusUnauthorized, "Unauthorized"),
			s.refused(ctx, http.MethodGet, path, token, nil, http.StatusUnauthorized, "Unauthorized"),
			s.refused(ctx, http.MethodDelete, path, token, nil, http.StatusUnauthorized, "Unauthorized"),
			s.refused(ctx, http.MethodPut, path, token, s.createBody(s.uid, s.Config), http.StatusUnauthorized, "Unauthorized"),
		); err != nil {
			return err
		}
	}
	return s.lists(ctx, s.cluster, nil)
}

func (s *suite) invalid(ctx context.Context, body []byte) error {
	if err := s.refused(ctx, http.MethodPut, instancePath(s.cluster, s.uid), s.Token, body, http.StatusBadRequest, "Invalid"); err != nil {
		return err
	}
	return s.lists(ctx, s.cluster, nil)
}

func (s *suite) malformed(ctx context.Context) error {
	// The second Machine is recorded for clean-up, since a provider that trusts the body launches an instance for it.
	other := newUID()
	s.asked[[2]string{s.cluster, other}] = true
	return errors.Join(s.invalid(ctx, []byte(`{"machine":`)), s.invalid(ctx, s.createBody(other, s.Config)))
}

func (s *suite) badConfig(ctx context.Context) error {
	return s.invalid(ctx, s.createBody(s.uid, s.BadConfig))
}

func (s *suite) visible(ctx context.Context) (err error) {
	if s.first, err = s.call(ctx, http.MethodPut, s.cluster, s.uid); err != nil {
		return err
	}
	if _, err := s.same(ctx, http.MethodGet); err != nil {
		return err
	}
	return s.lists(ctx, s.cluster, map[string]string{s.first.ID: s.uid})
}

func (s *suite) repeated(ctx context.Context) error {
	if _, err := s.same(ctx, http.MethodPut); err != nil {
		return err
	}
	if len(s.BadConfig) > 0 {
		r, err := s.send(ctx, http.MethodPut, instancePath(s.cluster, s.uid), s.Token, s.createBody(s.uid, s.BadConfig))
		if err == nil {
			_, err = r.instance(s.uid)
		}
		if err != nil {
			return fmt.Errorf("once there is an instance, the config no longer matters: %w", err)
		}
	}
	return s.lists(ctx, s.cluster, map[string]string{s.first.ID: s.uid})
}

func (s *suite) concurrent(ctx context.Context) error {
	cluster, uid := newUID(), newUID()
	var (
		group errgroup.Group
		got   [4]instance
	)
	for i := range got {
		group.Go(func() (err error) {
			got[i], err = s.call(ctx, http.MethodPut, cluster, uid)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, other := range got {
		if other.ID != got[0].ID {
			return fmt.Errorf("one Machine got both %s and %s", got[0].ID, other.ID)
		}
	}
	return s.lists(ctx, cluster, map[string]string{got[0].ID: uid})
}

func (s *suite) separate(ctx context.Context) error {
	other := newUID()
	if err := errors.Join(s.absent(ctx, http.MethodGet, other, s.uid), s.absent(ctx, http.MethodDelete, other, s.uid)); err != nil {
		return err
	}
	twin, err := s.call(ctx, http.MethodPut, other, s.uid)
	if err != nil {
		return err
	}
	if twin.ID == s.first.ID {
		return fmt.Errorf("two clusters share the instance %s", twin.ID)
	}
	return errors.Join(s.lists(ctx, other, map[string]string{twin.ID: s.uid}), s.lists(ctx, s.cluster, map[string]string{s.first.ID: s.uid}))
}

func (s *suite) complete(ctx context.Context) error {
	want := map[string]string{s.first.ID: s.uid}
	for range 2 {
		created, err := s.call(ctx, http.MethodPut, s.cluster, newUID())
		if err != nil {
			return err
		}
		if want[created.ID] != "" || (created.ProviderID != "" && created.ProviderID == s.first.ProviderID) {
			return fmt.Errorf("two Machines share the id or providerID of %s", created.ID)
		}
		want[created.ID] = created.Machine.UID
	}
	return s.lists(ctx, s.cluster, want)
}

func (s *suite) runs(ctx context.Context) error {
	return s.await(ctx, func() (string, error) {
		switch got, err := s.same(ctx, http.MethodGet); {
		case err != nil:
			return "", err
		case s.first.ProviderID != "" && got.ProviderID != s.first.ProviderID:
			return "", fmt.Errorf("providerID changed from %q to %q", s.first.ProviderID, got.ProviderID)
		case got.State == "Pending":
			return "it is still Pending", nil
		case got.State != "Running":
			return "", fmt.Errorf("it is %s; want Running", got.State)
		}
		return "", nil
	})
}

func (s *suite) deletes(ctx context.Context) error {
	others, err := s.live(ctx, s.cluster)
	if err != nil {
		return err
	}
	delete(others, s.first.ID)
	for _, method := range []string{http.MethodDelete, http.MethodGet, http.MethodDelete} {
		got, err := s.same(ctx, method)
		if err != nil {
			return err
		}
		if got.State != "Terminating" && got.State != "Terminated" {
			return fmt.Errorf("after a delete, %s says %s; want Terminating or Terminated", method, got.State)
		}
	}
	if err := s.awaitGone(ctx, s.cluster, s.uid); err != nil {
		return err
	}
	return s.lists(ctx, s.cluster, others)
}

func (s *suite) late(ctx context.Context) error {
	got, err := s.same(ctx, http.MethodPut)
	if err == nil && got.State != "Terminated" {
		err = fmt.Errorf("the deleted instance is %s again", got.State)
	}
	return err
}
