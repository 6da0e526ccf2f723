package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzAMomentReadsBack(f *testing.F) {
	for _, text := range []string{"2030-01-31T18:00:00Z", "2030-01-31 18:00", "18:00", "tomorrow 9am", "today 23:59 +02:00", "3h", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
		at, err := parseMoment(text, now)
		if err != nil || at.UTC().Year() > 9999 || at.UTC().Year() < 1 {
			return
		}
		again, err := parseMoment(at.UTC().Format(time.RFC3339), now)
		require.NoError(t, err)
		require.True(t, again.Equal(at), "%s and %s", at, again)
	})
}
