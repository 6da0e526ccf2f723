// Package spelling guesses which name a misspelt one was meant to be.
package spelling

import "strings"

// maxSlips is how many wrong, missing or extra characters still make a near miss.
const maxSlips = 2

// Closest returns the candidate that name most resembles, ignoring case, or "" if none is near.
// The first wins a tie.
func Closest(name string, candidates []string) string {
	// A name that would have to be replaced whole resembles nothing.
	best, least := "", min(maxSlips+1, len(name))
	for _, candidate := range candidates {
		if len(name) > len(candidate)+maxSlips {
			continue
		}
		if n := Distance(strings.ToLower(name), strings.ToLower(candidate)); n < least {
			best, least = candidate, n
		}
	}
	return best
}

// Distance counts the bytes to insert, delete or replace to turn a into b. It takes len(a)*len(b) steps.
func Distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
